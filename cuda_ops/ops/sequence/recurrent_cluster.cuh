// A whole recurrence in one launch, for sm_90 and later.
#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/ops/sequence/recurrent.cuh"

namespace ortx::device {

inline constexpr int kRecurrenceBlocks = 8;  // In a cluster.
inline constexpr int kUnitLanes = 8;         // The threads on one unit, and the most sequences in a cluster.

// The hidden states of a cluster's sequences, copied to each of its blocks. Rounds alternate between two buffers, and
// each has a barrier that counts the bytes that arrive. No more than that is needed: a round completes only once every
// warp of the cluster has sent its part, and so has finished reading the buffer that the next round overwrites.
template <int kSize>
struct StateExchange {
  alignas(16) float buffers[2][kUnitLanes][kSize];
  u64 barriers[2];

  Barrier barrier(u32 round) const { return {shared_address(&barriers[round % 2])}; }

  void open() {
    if (threadIdx.x < 2) {
      barrier(threadIdx.x).init(1);
      publish_barriers();
    }
    cluster_barrier();
  }

  // Every thread brings the value of its unit for the sequence threadIdx.x % kUnitLanes. The four units of a warp
  // travel together, and each of their threads serves a quarter of the blocks.
  void send(u32 round, float value, int sequences) {
    constexpr int kUnits = kWarpSize / kUnitLanes;
    const int sequence = threadIdx.x % kUnitLanes;
    const int first_unit = blockIdx.x * (kSize / kRecurrenceBlocks) + threadIdx.x / kWarpSize * kUnits;
    float values[kUnits];
#pragma unroll
    for (int i = 0; i < kUnits; ++i) values[i] = __shfl_sync(~0U, value, i * kUnitLanes + sequence);
#pragma unroll
    for (int i = 0; i < kRecurrenceBlocks / kUnits; ++i) {
      const int block = i * kUnits + threadIdx.x % kWarpSize / kUnitLanes;
      if (sequence < sequences)
        send_four(block, shared_address(&buffers[round % 2][sequence][first_unit]), barrier(round), values);
    }
    if (threadIdx.x == 0) barrier(round).arrive_expecting(sequences * kSize * 4);
  }

  void wait(u32 round) const { barrier(round).wait(round / 2 % 2); }
};

// One thread's weights of one unit: of each gate's row, every kUnitLanes-th run of four.
template <int kGates, int kSize>
struct UnitWeights {
  static constexpr int kRuns = kSize / (4 * kUnitLanes);
  float values[kGates][kRuns][4];

  static int column(int run) { return (run * kUnitLanes + threadIdx.x % kUnitLanes) * 4; }

  template <class Weight>
  UnitWeights(const Weight* of_direction, int unit, int hidden) {
#pragma unroll
    for (int i = 0; i < kGates * kRuns * 4; ++i) {
      const int gate = i / 4 / kRuns;
      const int k = column(i / 4 % kRuns) + i % 4;
      values[gate][i / 4 % kRuns][i % 4] =
          unit < hidden && k < hidden ? widen(of_direction[(gate * hidden + unit) * hidden + k]) : 0;
    }
  }

  // Sets the sums of the gates in [kFirst, kEnd), for the thread's own sequence.
  template <int kFirst, int kEnd>
  void multiply(const float (*states)[kSize], int sequences, float* sums) const {
#pragma unroll 1
    for (int sequence = 0; sequence < sequences; ++sequence) {
      float partial[kGates]{};
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const Vector<float, 4> state = load_vector<4>(&states[sequence][column(run)]);
#pragma unroll
        for (int i = 4 * kFirst; i < 4 * kEnd; ++i) partial[i / 4] += values[i / 4][run][i % 4] * state[i % 4];
      }
#pragma unroll
      for (int gate = kFirst; gate < kEnd; ++gate) {
        const float total = group_sum<kUnitLanes>(partial[gate]);
        if (sequence == threadIdx.x % kUnitLanes) sums[gate] = total;
      }
    }
  }
};

// Every step in one launch, with the weights in registers throughout. A cluster takes `slice` sequences, number
// blockIdx.y, in the direction blockIdx.z, and each of its blocks an eighth of the units. kSize is the hidden size
// rounded up to 32, which is also the number of threads.
template <CellKind kKind, bool kUsual, int kSize, class Arrays>
void recurrence_in_cluster(Arrays arrays, RecurrenceSettings settings, const float* initial_hidden,
                           const float* initial_cell, int slice) {
  using Own = Unit<kKind, kUsual, Arrays>;
  constexpr int kGates = Own::kGates;
  __shared__ StateExchange<kSize> exchange;
  const auto size = static_cast<int>(settings.hidden);
  const int unit = blockIdx.x * (kSize / kRecurrenceBlocks) + threadIdx.x / kUnitLanes;
  const int slot = threadIdx.x % kUnitLanes;
  const i64 first = static_cast<i64>(blockIdx.y) * slice;
  const auto sequences = static_cast<int>(smaller<i64>(slice, settings.batch - first));
  // The other threads follow a unit that exists, but send zeros and write nothing.
  const bool active = unit < size && slot < sequences;
  const Own own(arrays, settings, blockIdx.z, first + smaller(slot, sequences - 1), smaller(unit, size - 1));
  const UnitWeights<kGates, kSize> weights(arrays.weights + blockIdx.z * kGates * size * size, unit, size);
  float hidden = initial_hidden[own.state_index()];
  float cell = initial_cell[own.state_index()];

  // Each step's input is fetched during the step before.
  decltype(own.stored_input(0, 0)) fetched[kGates];
  const auto fetch = [&](i64 step) {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) fetched[gate] = own.stored_input(smaller(step, settings.steps - 1), gate);
  };
  fetch(0);

  exchange.open();
  u32 round = 0;
  exchange.send(round, active ? hidden : 0, sequences);
  for (i64 step = 0; step < settings.steps; ++step) {
    typename Own::Gates x;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) x.at[gate] = widen(fetched[gate]);
    fetch(step + 1);
    typename Own::Gates sums{};
    exchange.wait(round);
    weights.template multiply<0, kKind == CellKind::gru ? 2 : kGates>(exchange.buffers[round % 2], sequences, sums.at);
    if constexpr (kKind == CellKind::gru) {
      exchange.send(++round, active ? hidden * own.reset_gate(x, sums) : 0, sequences);
      exchange.wait(round);
      weights.template multiply<2, 3>(exchange.buffers[round % 2], sequences, sums.at);
    }
    own.advance(step, x, sums, hidden, cell);
    exchange.send(++round, active ? hidden : 0, sequences);
    if (active) own.write(step, hidden, cell);
  }
  // No block may exit while values are on their way to or from it.
  exchange.wait(round);
  cluster_barrier<false>();
}

}  // namespace ortx::device
