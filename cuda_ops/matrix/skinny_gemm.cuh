// GEMV, and GEMM of up to 16 rows, as in a decoder's step. The weights are read once, so all that matters is to keep
// many loads in flight. They go straight from global memory into the registers of mma.sync, as its A operand, and the
// rows of x are its 8-column B operand. It needs sm_80.
//
// A block takes 16 * Tiles output features. Its 8 warps share out K, and each keeps `Depth` loads of 16 bytes in flight
// for each feature that a lane holds. The first are issued before the PDL wait, while the previous kernel still runs.
// One __syncthreads() separates the warps' partial sums, in shared memory, from the threads that add them up and store.
//
// A lane's 16 bytes are neighbours along K, which is not the order of mma.sync. That is harmless, because x is read in
// the same order.
#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/device/mma.cuh"
#include "cuda_ops/matrix/packed_weights.cuh"

namespace ortx::device {

inline constexpr int kSkinnyWarps = 8;
using Words = Vector<u32, 4>;  // Eight 16-bit numbers.

// The weights are used once, so they should not push x out of the L1 cache.
inline Words load_streaming(const void* address) {
  Words words;
  asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address));
  return words;
}

// What one lane holds of one row of weights. By default it is all zeros.
template <class Weights>
struct WeightRun;

template <class T>
struct WeightRun<PlainWeights<T>> {
  static constexpr int kLength = 8;
  Words words{};

  void load(const PlainWeights<T>& weights, i64 row, int k) {
    words = load_streaming(weights.values + row * weights.stride + k);
  }
  Words piece(int /*index*/) const { return words; }
  static Words in_my_order(const Words& x) { return x; }
};

template <class T, int Bits, int Block, class Zero>
struct WeightRun<PackedWeights<T, Bits, Block, Zero>> {
  static constexpr int kLength = 128 / Bits;
  static constexpr int kBlocks = ceil_div(kLength, Block);
  // Setting a code into the mantissa of 1024 makes a float16 of it, two at a time and with no conversion.
  static constexpr bool kByMasking = Bits == 4 && is_same<T, f16> && !is_same<Zero, T>;
  static_assert(Block % 8 == 0 && (Block % kLength == 0 || kLength % Block == 0), "a piece must lie in one block");

  Words words{};
  T scales[kBlocks]{};
  float zeros[kBlocks]{};

  void load(const PackedWeights<T, Bits, Block, Zero>& weights, i64 row, int k) {
    words = load_streaming(weights.codes + row * weights.code_stride + k / (8 / Bits));
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      scales[i] = weights.scales[row * weights.scale_stride + k / Block + i];
      if constexpr (present<Zero>) zeros[i] = zero_point(weights, row, k / Block + i);
    }
  }

  // Weights 8 * index to 8 * index + 7.
  Words piece(int index) const {
    const float scale = widen(scales[8 * index / Block]);
    const float zero = present<Zero> ? zeros[8 * index / Block] : 1 << (Bits - 1);
    Words pairs;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kByMasking) {
        const u32 biased = (words[index] >> 4 * i & 0x000F000F) | 0x64006400;
        asm("{ .reg .b32 code; sub.rn.f16x2 code, %1, %2; mul.rn.f16x2 %0, code, %3; }"
            : "=r"(pairs[i])
            : "r"(biased), "r"(pack_pair<T>(1024 + zero, 1024 + zero)), "r"(pack_pair<T>(scale, scale)));
      } else {
        const auto weight = [&](int j) {
          const int bit = (8 * index + j) * Bits;
          return (static_cast<float>(words[bit / 32] >> bit % 32 & ((1 << Bits) - 1)) - zero) * scale;
        };
        pairs[i] = pack_pair<T>(weight(2 * i), weight(2 * i + 1));
      }
    }
    return pairs;
  }

  // Masking pairs code i with code i + 4.
  static Words in_my_order(const Words& x) {
    if constexpr (!kByMasking) return x;
    return {{__byte_perm(x[0], x[2], 0x5410), __byte_perm(x[0], x[2], 0x7632), __byte_perm(x[1], x[3], 0x5410),
             __byte_perm(x[1], x[3], 0x7632)}};
  }
};

// blockIdx.y counts groups of 8 * RowTiles rows.
template <int Tiles, int RowTiles, int Depth, class T, class Weights, class Store>
void skinny_gemm(const T* x, const Weights& weights, const SkinnySizes& sizes, const Store& store) {
  using Run = WeightRun<Weights>;
  constexpr int kFeatures = 16 * Tiles;
  constexpr int kRows = 8 * RowTiles;
  constexpr int kChunk = 4 * Run::kLength;  // Of K, over the four lanes that share a row.
  constexpr int kRound = kSkinnyWarps * Depth * kChunk;
  constexpr int kVectors = kFeatures / Store::kWidth;
  __shared__ float partial[kSkinnyWarps][kRows][kFeatures + 4];

  const int thread = threadIdx.x;
  const int warp = thread / kWarpSize;
  const int group = thread % kWarpSize / 4;
  const int member = thread % 4;
  const int first_feature = blockIdx.x * kFeatures;
  const int first_row = blockIdx.y * kRows;
  const int first_k = warp * Depth * kChunk + member * Run::kLength;

  Run runs[Depth][2 * Tiles];
  const auto fetch = [&](int slot, int k) {
#pragma unroll
    for (int i = 0; i < 2 * Tiles; ++i) {
      runs[slot][i] = {};
      if (k < sizes.k) runs[slot][i].load(weights, smaller(first_feature + 8 * i + group, sizes.n - 1), k);
    }
  };
  if (!sizes.weights_are_constant) wait_for_producers();
#pragma unroll
  for (int slot = 0; slot < Depth; ++slot) fetch(slot, first_k + slot * kChunk);
  if (sizes.weights_are_constant) wait_for_producers();

  // The epilogue's operands arrive while the product runs.
  const auto row_of = [&](int item) { return first_row + item / kVectors; };
  const auto column_of = [&](int item) { return first_feature + item % kVectors * Store::kWidth; };
  const auto is_inside = [&](int item) {
    return item < kRows * kVectors && row_of(item) < sizes.m && column_of(item) < sizes.n;
  };
  typename Store::Loaded loaded{};
  if (is_inside(thread)) loaded = store.load(row_of(thread), column_of(thread));

  float sums[Tiles][RowTiles][4] = {};
  for (int round = 0; round + warp * Depth * kChunk < sizes.k; round += kRound) {
#pragma unroll
    for (int slot = 0; slot < Depth; ++slot) {
      const int k = round + first_k + slot * kChunk;
#pragma unroll
      for (int piece = 0; piece < Run::kLength / 8; ++piece) {
        Words inputs[RowTiles] = {};
#pragma unroll
        for (int r = 0; r < RowTiles; ++r)
          if (const int row = first_row + 8 * r + group; row < sizes.m && k < sizes.k)
            inputs[r] = Run::in_my_order(*reinterpret_cast<const Words*>(x + row * sizes.x_stride + k + 8 * piece));
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
          const Words upper = runs[slot][2 * tile].piece(piece);
          const Words lower = runs[slot][2 * tile + 1].piece(piece);
#pragma unroll
          for (int r = 0; r < RowTiles; ++r) {
            multiply_add<T>(sums[tile][r], {{upper[0], lower[0], upper[1], lower[1]}}, inputs[r][0], inputs[r][1]);
            multiply_add<T>(sums[tile][r], {{upper[2], lower[2], upper[3], lower[3]}}, inputs[r][2], inputs[r][3]);
          }
        }
      }
      fetch(slot, k + kRound);
    }
  }

#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile)
#pragma unroll
    for (int r = 0; r < RowTiles; ++r)
#pragma unroll
      for (int i = 0; i < 4; ++i)
        partial[warp][8 * r + 2 * member + i % 2][16 * tile + group + 8 * (i / 2)] = sums[tile][r][i];
  __syncthreads();

  for (int item = thread; item < kRows * kVectors; item += kSkinnyWarps * kWarpSize) {
    if (!is_inside(item)) continue;
    if (item != thread) loaded = store.load(row_of(item), column_of(item));
    float totals[Store::kWidth] = {};
#pragma unroll
    for (int from = 0; from < kSkinnyWarps; ++from)
#pragma unroll
      for (int i = 0; i < Store::kWidth; ++i)
        totals[i] += partial[from][item / kVectors][item % kVectors * Store::kWidth + i];
    store.finish(loaded, row_of(item), column_of(item), totals);
  }
}

}  // namespace ortx::device
