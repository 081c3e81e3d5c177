// Passes of a reduction in which threads cooperate. Every block has 256 threads, and the input is aligned to 16 bytes.
#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/ops/reduce/reduce.cuh"

namespace ortx::device {

inline constexpr int kReduceThreads = 256;

// Calls visit(vector, k) for k = first, first + kStep, ... below `count`, where the vector lies at x + k * stride.
// kBatch loads are in flight at once.
template <int kWidth, int kStep, int kBatch, class T, class Visit>
void for_each_vector(const T* x, i64 stride, int first, int count, const Visit& visit) {
  for (int k = first; k < count; k += kBatch * kStep) {
    const T* from = x + k * stride;
    Vector<T, kWidth> loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      if (k + i * kStep < count) loaded[i] = load_vector<kWidth>(from + i * kStep * stride);
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      if (k + i * kStep < count) visit(loaded[i], k + i * kStep);
  }
}

// A run of elements as the few before the first aligned vector, whole vectors, and the few after the last.
template <int kWidth>
struct AlignedRun {
  int head;
  int vectors;
  int tail;

  AlignedRun(i64 start, int length)
      : head(smaller(static_cast<int>(-start & (kWidth - 1)), length)),
        vectors((length - head) / kWidth),
        tail((length - head) % kWidth) {}
  int tail_start() const { return head + vectors * kWidth; }
};

// inner is 1. kLanes threads share one chunk of a row, and blockIdx.y is the chunk.
template <class Step, int kWidth, int kLanes, bool kAligned, class Y>
void reduce_rows(const void* input, Y* y, ReducePass pass) {
  static_assert(kAligned || kLanes >= kWidth, "each element of a ragged end needs a lane");
  using Input = typename Step::Input;
  const Step step(pass);
  const int lane = threadIdx.x % kLanes;
  const i64 row = static_cast<i64>(blockIdx.x) * (kReduceThreads / kLanes) + threadIdx.x / kLanes;
  const i64 first = blockIdx.y * pass.chunk_length;
  const i64 start = row * pass.length + first;
  const int length = row < pass.outer ? static_cast<int>(smaller(pass.chunk_length, pass.length - first)) : 0;
  const AlignedRun<kWidth> run(kAligned ? 0 : start, length);
  const Input* x = static_cast<const Input*>(input) + start;

  const bool has_head = !kAligned && lane < run.head;
  const bool has_tail = !kAligned && lane < run.tail;
  const Input head = has_head ? x[lane] : Input{};
  const Input tail = has_tail ? x[run.tail_start() + lane] : Input{};
  auto state = step.start();
  for_each_vector<kWidth, kLanes, 4>(x + run.head, kWidth, lane, run.vectors, [&](const auto& values, int k) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) state = step.absorb(state, values[i], first + run.head + k * kWidth + i);
  });
  if (has_tail) state = step.absorb(state, tail, first + run.tail_start() + lane);
  // Merged last, out of order, so that its load does not hold up the others.
  if (has_head) state = step.merge(state, step.absorb(step.start(), head, first + lane));

  state = group_reduce<kLanes>(state, [&](auto a, auto b) { return step.merge(a, b); });
  if (lane == 0 && row < pass.outer) step.emit(y, blockIdx.y * pass.outer + row, state);
}

// inner is 1, and rows have at most 128 bytes but any alignment. The block copies 256 rows into shared memory as one
// aligned run, and then each thread reduces one.
template <class Step, class Y>
void reduce_short_rows(const void* input, Y* y, ReducePass pass) {
  using Input = typename Step::Input;
  constexpr int kWidth = 16 / sizeof(Input);
  const Step step(pass);
  const int thread = threadIdx.x;
  const i64 first_row = static_cast<i64>(blockIdx.x) * kReduceThreads;
  const auto rows = static_cast<int>(smaller<i64>(pass.outer - first_row, kReduceThreads));
  const auto length = static_cast<int>(pass.length);
  const Input* x = static_cast<const Input*>(input) + first_row * length;
  Input* staged = shared_memory<Input>();

  const AlignedRun<kWidth> run(0, rows * length);
  for_each_vector<kWidth, kReduceThreads, 8>(
      x, kWidth, thread, run.vectors, [&](const auto& values, int k) { store_vector(staged + k * kWidth, values); });
  if (thread < run.tail) staged[run.tail_start() + thread] = x[run.tail_start() + thread];
  __syncthreads();

  if (thread >= rows) return;
  auto state = step.start();
#pragma unroll 8
  for (int k = 0; k < length; ++k) state = step.absorb(state, staged[thread * length + k], k);
  step.emit(y, first_row + thread, state);
}

// A block takes kColumns neighbouring vectors of [outer, inner], and its threads share out the chunk blockIdx.y.
// With kCluster above 1, the chunks are those of one cluster, which also merges them.
template <class Step, int kWidth, int kColumns, int kCluster, class Y>
void reduce_columns(const void* input, Y* y, ReducePass pass) {
  using State = typename Step::State;
  constexpr int kHeight = kReduceThreads / kColumns;
  constexpr int kSliceThreads = kColumns > kWarpSize ? kColumns : kWarpSize;
  constexpr int kSlices = kReduceThreads / kSliceThreads;
  constexpr int kResults = kColumns * kWidth;
  __shared__ __align__(16) State partial[kSlices][kResults];
  const Step step(pass);
  const int thread = threadIdx.x;
  const i64 results = pass.outer * pass.inner;
  const i64 first_result = static_cast<i64>(blockIdx.x) * kResults;

  // Each thread reduces every kHeight-th vector of its column.
  i64 outer = first_result + thread % kColumns * kWidth;
  const i64 first = blockIdx.y * pass.chunk_length;
  const int length = outer < results ? static_cast<int>(smaller(pass.chunk_length, pass.length - first)) : 0;
  const i64 inner = split_off(outer, pass.inner);
  const auto* x = static_cast<const typename Step::Input*>(input) + (outer * pass.length + first) * pass.inner + inner;
  Vector<State, kWidth> states;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) states[i] = step.start();
  constexpr int kBatch = sizeof(states) > 32 ? 4 : 8;
  for_each_vector<kWidth, kHeight, kBatch>(x, pass.inner, thread / kColumns, length, [&](const auto& values, int k) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) states[i] = step.absorb(states[i], values[i], first + k);
  });

  // Then within each warp, across warps, and across blocks.
#pragma unroll
  for (int i = 0; i < kWidth; ++i)
    states[i] = warp_reduce<kWarpSize, kColumns>(states[i], [&](State a, State b) { return step.merge(a, b); });
  if (thread % kSliceThreads < kColumns)
    store_vector(&partial[thread / kSliceThreads][thread % kColumns * kWidth], states);
  __syncthreads();
  for (int i = thread; i < kResults && first_result + i < results; i += kReduceThreads) {
    State state = partial[0][i];
#pragma unroll
    for (int slice = 1; slice < kSlices; ++slice) state = step.merge(state, partial[slice][i]);
    if constexpr (kCluster > 1)
      partial[0][i] = state;
    else
      step.emit(y, blockIdx.y * results + first_result + i, state);
  }
  if constexpr (kCluster > 1) {
    cluster_barrier();
    for (int i = thread; blockIdx.y == 0 && i < kResults && first_result + i < results; i += kReduceThreads) {
      State state = partial[0][i];
#pragma unroll
      for (int rank = 1; rank < kCluster; ++rank) state = step.merge(state, *in_block(&partial[0][i], rank));
      step.emit(y, first_result + i, state);
    }
    cluster_barrier<false>();  // A block's shared memory goes when it exits.
  }
}

}  // namespace ortx::device
