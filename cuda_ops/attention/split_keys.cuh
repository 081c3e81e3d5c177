// Attention for one query of each head, split over the keys. The `Group` query heads that share a KV head go together.
//   1. Each warp takes tiles of keys in turn, straight from global memory into registers, with an online softmax.
//   2. The warps leave their partial results in shared memory, and after a __syncthreads() the block merges them.
//   3. If the sequence is long enough to be split, block 0 of a cluster merges the blocks' results between two cluster
//      barriers. Without clusters, as on sm_80, `Splits` is 1.
//
// The caller describes its keys by a `Source`, with
//   query(head), row(key, is_value)   Addresses of aligned rows. A null row is all zeros.
//   entry(head, key)                  The mask's entry, which is loaded early. Both are in range.
//   score(product, entry)             What the softmax is taken of.
#pragma once

#include "cuda_ops/attention/decode_arguments.cuh"
#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/device/mma.cuh"

namespace ortx::device {

inline constexpr int kDecodeThreads = kDecodeWarps * kWarpSize;

// The weight of a score beside the highest. A mask may be near -3.4e38, and must cancel before anything multiplies it.
inline float weight_beside(float score, float peak) {
  return exp2f((score - (peak == -infinity() ? 0 : peak)) * 1.4426950408889634F);
}

// A softmax-weighted sum so far.
struct PartialAttention {
  float peak;
  float total;
  float value;
};

template <int Count, class Part>
PartialAttention merge_parts(const Part& part_of) {
  PartialAttention parts[Count];
  PartialAttention sum{-infinity(), 0, 0};
#pragma unroll
  for (int i = 0; i < Count; ++i) sum.peak = fmaxf(sum.peak, (parts[i] = part_of(i)).peak);
#pragma unroll
  for (const PartialAttention& part : parts) {
    const float weight = weight_beside(part.peak, sum.peak);
    sum.total += weight * part.total;
    sum.value += weight * part.value;
  }
  return sum;
}

template <int Group, int Width>
struct SplitKeysShared {
  float peaks[kDecodeWarps][Group];
  float totals[kDecodeWarps][Group];
  float values[kDecodeWarps][Group][Width];
  PartialAttention merged[Group][Width];
};

// With the heads as the rows of mma.sync.
template <class T, int Group, int Width>
struct TensorCoreKeys {
  static constexpr int kSteps = Width <= 64 ? 2 : 1;  // Of 16 keys, loaded together.
  static constexpr int kKeysOfWarp = 16 * kSteps;
  static_assert(Group <= 16 && Width <= 128, "the sums stay in registers");

  template <class Source>
  static void attend(SplitKeysShared<Group, Width>& shared, int begin, int end, int warps, const Source& source) {
    using Words = Vector<u32, 4>;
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
    for (int i = 0; i < 2 * kKeyChunks; ++i) {
      const int head = group + 8 * (i % 2);
      queries[i / 2][i % 2] =
          load(i % 2 < kHalves && head < Group ? source.query(head) : nullptr, i / 2 * 32 + 8 * member);
    }

    float peaks[2] = {-infinity(), -infinity()};
    float totals[2] = {};
    float sums[kValueChunks][8][4] = {};
    for (int first = begin; first < end; first += warps * kKeysOfWarp) {
      const auto key_of = [&](int i) { return first + 8 * (i / 2) + 2 * member + i % 2; };
      Words keys[2 * kSteps][kKeyChunks];
      Words values[kSteps][kValueChunks][4];
      decltype(source.entry(0, 0)) entries[kHalves][4 * kSteps];
#pragma unroll
      for (int tile = 0; tile < 2 * kSteps; ++tile) {
        const T* row = source.row(first + 8 * tile + group, false);
#pragma unroll
        for (int chunk = 0; chunk < kKeyChunks; ++chunk) keys[tile][chunk] = load(row, 32 * chunk + 8 * member);
      }
#pragma unroll
      for (int i = 0; i < 4 * kSteps; ++i) {
        const T* row = source.row(key_of(i), true);
#pragma unroll
        for (int chunk = 0; chunk < kValueChunks; ++chunk)
          values[i / 4][chunk][i % 4] = load(row, 64 * chunk + 8 * group);
#pragma unroll
        for (int half = 0; half < kHalves; ++half)
          entries[half][i] = source.entry(smaller(group + 8 * half, Group - 1), smaller(key_of(i), end - 1));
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
          score = key_of(i) < end ? source.score(score, entries[half][i]) : -infinity();
          peak = fmaxf(peak, score);
        }
        peak = warp_reduce<4>(peak, [](float a, float b) { return fmaxf(a, b); });
        const float fade = weight_beside(peaks[half], peak);
        peaks[half] = peak;
        totals[half] *= fade;
#pragma unroll
        for (int i = 0; i < 4 * kSteps; ++i) {
          float& score = scores[i / 2][2 * half + i % 2];
          totals[half] += score = weight_beside(score, peak);
        }
#pragma unroll
        for (int i = 0; i < 16 * kValueChunks; ++i) sums[i / 16][i / 2 % 8][2 * half + i % 2] *= fade;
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
};

// In plain arithmetic, for float32 and for wide heads. `kLanes` lanes share a key, and each has 8 of its columns.
template <class T, int Group, int Width>
struct PlainKeys {
  static constexpr int kLanes = Width <= 32 ? 4 : Width <= 64 ? 8 : Width <= 128 ? 16 : 32;
  static constexpr int kSteps = 4;  // Loaded together.
  static constexpr int kKeysOfWarp = kSteps * kWarpSize / kLanes;
  static_assert(Group <= 8 && Width <= 256, "the queries and the sums stay in registers");

  template <class Source>
  static void attend(SplitKeysShared<Group, Width>& shared, int begin, int end, int warps, const Source& source) {
    const int warp = threadIdx.x / kWarpSize;
    const int place = threadIdx.x % kWarpSize / kLanes;
    const int column = threadIdx.x % kLanes * 8;
    const auto load = [&](const T* row) {
      return row && column < Width ? load_vector<8>(row + column) : Vector<T, 8>{};
    };
    const auto add = [](float a, float b) { return a + b; };

    Vector<T, 8> queries[Group];
    float peaks[Group];
    float totals[Group] = {};
    float sums[Group][8] = {};
#pragma unroll
    for (int head = 0; head < Group; ++head) queries[head] = load(source.query(head)), peaks[head] = -infinity();

    for (int first = begin; first < end; first += warps * kKeysOfWarp) {
      const auto key_of = [&](int step) { return first + step * (kWarpSize / kLanes) + place; };
      Vector<T, 8> keys[kSteps];
      Vector<T, 8> values[kSteps];
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        keys[step] = load(source.row(key_of(step), false));
        values[step] = load(source.row(key_of(step), true));
      }

#pragma unroll
      for (int head = 0; head < Group; ++head) {
        float scores[kSteps];
        float peak = peaks[head];
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          const auto entry = source.entry(head, smaller(key_of(step), end - 1));
          float product = 0;
#pragma unroll
          for (int i = 0; i < 8; ++i) product += widen(queries[head][i]) * widen(keys[step][i]);
          product = warp_reduce<kLanes>(product, add);
          scores[step] = key_of(step) < end ? source.score(product, entry) : -infinity();
          peak = fmaxf(peak, scores[step]);
        }
        peak = warp_reduce<kWarpSize, kLanes>(peak, [](float a, float b) { return fmaxf(a, b); });
        const float fade = weight_beside(peaks[head], peak);
        peaks[head] = peak;
        totals[head] *= fade;
#pragma unroll
        for (float& sum : sums[head]) sum *= fade;
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          const float weight = weight_beside(scores[step], peak);
          totals[head] += weight;
#pragma unroll
          for (int i = 0; i < 8; ++i) sums[head][i] += weight * widen(values[step][i]);
        }
      }
    }

#pragma unroll
    for (int head = 0; head < Group; ++head) {
      const float total = warp_reduce<kWarpSize, kLanes>(totals[head], add);
      if (threadIdx.x % kWarpSize == 0) shared.peaks[warp][head] = peaks[head], shared.totals[warp][head] = total;
#pragma unroll
      for (int i = 0; i < 8; ++i)
        if (const float sum = warp_reduce<kWarpSize, kLanes>(sums[head][i], add); place == 0 && column < Width)
          shared.values[warp][head][column + i] = sum;
    }
  }
};

// One block's part. It need not `attend` if it `is_idle`.
template <class T, int Group, int Width, int Splits>
struct SplitKeys {
  using Keys = Conditional<decodes_on_tensor_cores(sizeof(T), Width), TensorCoreKeys<T, Group, Width>,
                           PlainKeys<T, Group, Width>>;
  static constexpr int kKeysOfBlock = kDecodeWarps * Keys::kKeysOfWarp;
  static_assert(Width % 8 == 0, "a head is whole vectors");

  const int begin;
  const int end;
  const int split = blockIdx.x % Splits;
  const int active = clamp(ceil_div(end - begin, 2 * kKeysOfBlock), 1, Splits);

  bool is_idle() const { return active == 1 && split > 0; }
  int first_key() const { return split < active ? begin + split * kKeysOfBlock : end; }

  // Calls finish(head, column, sum) for each result.
  template <class Source, class Finish>
  void attend(SplitKeysShared<Group, Width>& shared, const Source& source, const Finish& finish) const {
    const int thread = threadIdx.x;
    Keys::attend(shared, first_key() + thread / kWarpSize * Keys::kKeysOfWarp, end, active * kDecodeWarps, source);
    __syncthreads();

    for (int i = thread; i < Group * Width; i += kDecodeThreads) {
      const int head = i / Width;
      const PartialAttention sum = merge_parts<kDecodeWarps>([&](int warp) {
        return PartialAttention{shared.peaks[warp][head], shared.totals[warp][head],
                                shared.values[warp][head][i % Width]};
      });
      if (active == 1)
        finish(head, i % Width, sum);
      else
        shared.merged[head][i % Width] = sum;
    }

    if constexpr (Splits > 1) {
      if (active == 1) return;
      cluster_barrier();
      for (int i = thread; i < Group * Width && split == 0; i += kDecodeThreads)
        finish(i / Width, i % Width,
               merge_parts<Splits>([&](int other) { return *in_block(&shared.merged[i / Width][i % Width], other); }));
      cluster_barrier<false>();  // A block's shared memory goes when it exits.
    }
  }
};

}  // namespace ortx::device
