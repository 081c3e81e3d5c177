// Attention for one new token of each sequence: rotary embedding, the append to the KV cache, and attention split over
// the keys, in one kernel. The cache's length is data, so one launch serves every step.
//
// A cluster of `Splits` blocks takes one KV head, with the `Group` query heads that share it as the rows of mma.sync.
//   1. Every block rotates the queries and the new key into shared memory. The first __syncthreads() follows.
//   2. Each warp takes tiles of keys in turn, straight from global memory into registers, with an online softmax.
//   3. The warps leave their partial results in shared memory, and after the second __syncthreads() the block merges
//   them.
//   4. If the sequence is long enough to be split, block 0 merges the blocks' results between two cluster barriers.
// Without clusters, as on sm_80, `Splits` is 1.
#pragma once

#include "cuda_ops/attention/decode_arguments.cuh"
#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/device/mma.cuh"

namespace ortx::device {

inline constexpr int kDecodeWarps = 8;
inline constexpr int kDecodeThreads = kDecodeWarps * kWarpSize;
inline constexpr int kKeysWorthABlock = 512;
inline constexpr float kLog2OfE = 1.4426950408889634F;

// A softmax-weighted sum so far. Scores are in units of log 2.
struct PartialAttention {
  float peak = -infinity();
  float total = 0;
  float value = 0;

  void merge(const PartialAttention& other) {
    const float higher = fmaxf(peak, other.peak);
    const float base = higher == -infinity() ? 0 : higher;
    const float mine = exp2f(peak - base);
    const float theirs = exp2f(other.peak - base);
    *this = {higher, total * mine + other.total * theirs, value * mine + other.value * theirs};
  }
};

template <int Group, int Width, class T>
struct DecodeShared {
  alignas(16) T fresh[Group + 2][Width];  // The queries, the key and the value.
  float peaks[kDecodeWarps][Group];
  float totals[kDecodeWarps][Group];
  float values[kDecodeWarps][Group][Width];
  PartialAttention merged[Group][Width];
};

template <class T>
T rotated(const DecodeTask<T>& task, const T* head, int i, i64 position) {
  const int pairs = task.rotary_pairs;
  if (i >= 2 * pairs) return head[i];
  const bool is_first = task.interleaved ? i % 2 == 0 : i < pairs;
  const int pair = task.interleaved ? i / 2 : is_first ? i : i - pairs;
  const float partner = widen(head[task.interleaved ? i ^ 1 : is_first ? i + pairs : i - pairs]);
  const float cosine = widen(task.cosines[position * pairs + pair]);
  const float sine = widen(task.sines[position * pairs + pair]);
  return convert<T>(cosine * widen(head[i]) + (is_first ? -sine : sine) * partner);
}

// One warp's share of the keys from `begin` to `end`. `row_of(key, is_value)` gives a row's address, or null for zeros.
template <int Group, int Width, class T, class RowOf>
void attend_with_warp(const DecodeTask<T>& task, DecodeShared<Group, Width, T>& shared, int begin, int end, int warps,
                      const RowOf& row_of) {
  using Words = Vector<u32, 4>;
  constexpr int kSteps = Width <= 64 ? 2 : 1;  // Of 16 keys, loaded together.
  constexpr int kKeyChunks = ceil_div(Width, 32);
  constexpr int kValueChunks = ceil_div(Width, 64);
  constexpr int kHalves = Group > 8 ? 2 : 1;
  const int warp = threadIdx.x / kWarpSize;
  const int group = threadIdx.x % kWarpSize / 4;
  const int member = threadIdx.x % 4;
  const auto load = [](const T* row, int first) {
    return row && first < Width ? *reinterpret_cast<const Words*>(row + first) : Words{};
  };

  // A lane holds 8 neighbours along the head. That is not the order of mma.sync, but it is the same for Q and K.
  Words queries[kKeyChunks][2];
#pragma unroll
  for (int chunk = 0; chunk < kKeyChunks; ++chunk)
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int head = group + 8 * half;
      queries[chunk][half] =
          load(half < kHalves && head < Group ? shared.fresh[head] : nullptr, 32 * chunk + 8 * member);
    }

  float peaks[2] = {-infinity(), -infinity()};
  float totals[2] = {};
  float sums[kValueChunks][8][4] = {};
  for (int first = begin; first < end; first += warps * 16 * kSteps) {
    Words keys[2 * kSteps][kKeyChunks];
    Words values[kSteps][kValueChunks][4];
#pragma unroll
    for (int tile = 0; tile < 2 * kSteps; ++tile) {
      const T* row = row_of(first + 8 * tile + group, false);
#pragma unroll
      for (int chunk = 0; chunk < kKeyChunks; ++chunk) keys[tile][chunk] = load(row, 32 * chunk + 8 * member);
    }
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const T* row = row_of(first + 8 * (i / 2) + 2 * member + i % 2, true);
#pragma unroll
      for (int chunk = 0; chunk < kValueChunks; ++chunk)
        values[i / 4][chunk][i % 4] = load(row, 64 * chunk + 8 * group);
    }

    float scores[2 * kSteps][4] = {};
#pragma unroll
    for (int tile = 0; tile < 2 * kSteps; ++tile)
#pragma unroll
      for (int chunk = 0; chunk < kKeyChunks; ++chunk) {
        const auto& [upper, lower] = queries[chunk];
        const Words& key = keys[tile][chunk];
        multiply_add<T>(scores[tile], {{upper[0], lower[0], upper[1], lower[1]}}, key[0], key[1]);
        multiply_add<T>(scores[tile], {{upper[2], lower[2], upper[3], lower[3]}}, key[2], key[3]);
      }

#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      float peak = peaks[half];
#pragma unroll
      for (int i = 0; i < 4 * kSteps; ++i) {
        float& score = scores[i / 2][2 * half + i % 2];
        score *= task.scale;
        if (task.softcap > 0) score = task.softcap * tanhf(score / task.softcap);
        score = first + 8 * (i / 2) + 2 * member + i % 2 < end ? score * kLog2OfE : -infinity();
        peak = fmaxf(peak, score);
      }
      peak = warp_reduce<4>(peak, [](float a, float b) { return fmaxf(a, b); });
      const float base = peak == -infinity() ? 0 : peak;
      const float decay = exp2f(peaks[half] - base);
      peaks[half] = peak;
      totals[half] *= decay;
#pragma unroll
      for (int i = 0; i < 4 * kSteps; ++i) {
        float& score = scores[i / 2][2 * half + i % 2];
        totals[half] += score = exp2f(score - base);
      }
#pragma unroll
      for (int i = 0; i < 16 * kValueChunks; ++i) sums[i / 16][i / 2 % 8][2 * half + i % 2] *= decay;
    }

    // V is wanted with neighbouring keys in one word, so each word of two rows gives two columns.
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const float (&early)[4] = scores[2 * step];
      const float (&late)[4] = scores[2 * step + 1];
      const Words shares{{pack_pair<T>(early[0], early[1]), kHalves > 1 ? pack_pair<T>(early[2], early[3]) : 0,
                          pack_pair<T>(late[0], late[1]), kHalves > 1 ? pack_pair<T>(late[2], late[3]) : 0}};
#pragma unroll
      for (int i = 0; i < 8 * kValueChunks; ++i) {
        const Words(&rows)[4] = values[step][i / 8];
        const int word = i % 8 / 2;
        const u32 pick = i % 2 == 0 ? 0x5410 : 0x7632;
        multiply_add<T>(sums[i / 8][i % 8], shares, __byte_perm(rows[0][word], rows[1][word], pick),
                        __byte_perm(rows[2][word], rows[3][word], pick));
      }
    }
  }

#pragma unroll
  for (int half = 0; half < kHalves; ++half) {
    const float total = group_sum<4>(totals[half]);
    const int head = group + 8 * half;
    if (head >= Group) continue;
    if (member == 0) {
      shared.peaks[warp][head] = peaks[half];
      shared.totals[warp][head] = total;
    }
#pragma unroll
    for (int i = 0; i < 16 * kValueChunks; ++i)
      if (const int column = 64 * (i / 16) + 8 * (2 * member + i % 2) + i / 2 % 8; column < Width)
        shared.values[warp][head][column] = sums[i / 16][i / 2 % 8][2 * half + i % 2];
  }
}

template <int Group, int Width, int Splits, int SharedBytes, class T>
void decode_attention(const DecodeTask<T>& task, Fault bad_position) {
  using Shared = DecodeShared<Group, Width, T>;
  static_assert(Group <= 16, "the query heads are the rows of one mma.sync");
  static_assert(Width % 8 == 0 && Width <= 128, "a head is whole vectors, and its sums stay in registers");
  static_assert(sizeof(Shared) <= SharedBytes, "the host asks for too little shared memory");
  Shared& shared = *shared_memory<Shared>();

  const int thread = threadIdx.x;
  const int split = blockIdx.x % Splits;
  const i64 cache = blockIdx.x / Splits;
  const int sequence = cache / task.kv_heads;
  const int kv_head = cache % task.kv_heads;
  const int position = larger(task.last_positions[sequence], 0);
  const i64 angle = task.rotary_positions ? task.rotary_positions[sequence] : position;
  if (position >= task.capacity || (task.rotary_pairs > 0 && (angle < 0 || angle >= task.table_rows)))
    return bad_position.raise();

  const T* past[2] = {task.past_k + cache * task.held * Width, task.past_v + cache * task.held * Width};
  T* present[2] = {task.present_k + cache * task.capacity * Width, task.present_v + cache * task.capacity * Width};
  const int end = smaller(position + 1, task.total);
  const int begin = larger(position + 1 - task.window, 0);
  const int active = clamp(ceil_div(end - begin, kKeysWorthABlock), 1, Splits);

  // A cache that is not extended in place is copied, with zeros after the new token.
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (past[i] == present[i]) continue;
    for (i64 at = 8 * (split * kDecodeThreads + thread); at < i64{task.capacity} * Width;
         at += 8 * Splits * kDecodeThreads)
      if (const i64 key = at / Width; key != position)
        store_vector(present[i] + at,
                     key < smaller(position, task.held) ? load_vector<8>(past[i] + at) : Vector<T, 8>{});
  }
  if (active == 1 && split > 0) return;

  for (int i = thread; i < (Group + 2) * Width; i += kDecodeThreads) {
    const int row = i / Width;
    const int column = i % Width;
    const T* head = row < Group    ? task.q + sequence * task.q_stride + (kv_head * Group + row) * Width
                    : row == Group ? task.k + sequence * task.k_stride + kv_head * Width
                                   : task.v + sequence * task.v_stride + kv_head * Width;
    const T value = shared.fresh[row][column] = row > Group ? head[column] : rotated(task, head, column, angle);
    if (row >= Group && split == 0) (row == Group ? present[0] : present[1])[i64{position} * Width + column] = value;
  }
  __syncthreads();

  constexpr int kKeysOfWarp = Width <= 64 ? 32 : 16;
  const int my_begin = split < active ? begin + (split * kDecodeWarps + thread / kWarpSize) * kKeysOfWarp : end;
  attend_with_warp(task, shared, my_begin, end, active * kDecodeWarps, [&](int key, bool is_value) -> const T* {
    if (key == position && key < end) return shared.fresh[Group + is_value];
    return key < end && key < task.held ? past[is_value] + i64{key} * Width : nullptr;
  });
  __syncthreads();

  const auto finish = [&](int i, PartialAttention sum) {
    const int head = kv_head * Group + i / Width;
    if (task.has_sink) sum.merge({task.sinks ? widen(task.sinks[head]) * kLog2OfE : 0, 1, 0});
    task.y[cache * Group * Width + i] = convert<T>(sum.total == 0 ? 0 : sum.value / sum.total);
  };
  for (int i = thread; i < Group * Width; i += kDecodeThreads) {
    const int head = i / Width;
    PartialAttention sum;
#pragma unroll
    for (int warp = 0; warp < kDecodeWarps; ++warp)
      sum.merge({shared.peaks[warp][head], shared.totals[warp][head], shared.values[warp][head][i % Width]});
    if (active == 1)
      finish(i, sum);
    else
      shared.merged[head][i % Width] = sum;
  }

  if constexpr (Splits > 1) {
    if (active == 1) return;
    cluster_barrier();
    for (int i = thread; i < Group * Width && split == 0; i += kDecodeThreads) {
      PartialAttention sum;
#pragma unroll
      for (int other = 0; other < Splits; ++other) sum.merge(*in_block(&shared.merged[i / Width][i % Width], other));
      finish(i, sum);
    }
    cluster_barrier<false>();  // A block's shared memory goes when it exits.
  }
}

}  // namespace ortx::device
