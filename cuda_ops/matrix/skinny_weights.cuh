// How one step of a tile's weights gets into shared memory, and from there into the A operand of mma.sync.
#pragma once

#include "cuda_ops/matrix/nibbles.cuh"
#include "cuda_ops/matrix/packed_weights.cuh"

namespace ortx::device {

using Words = Vector<u32, 4>;

// The 16 rows of weights that a warp multiplies. In a gated product, the last 8 are the second matrix's.
template <class Weights, bool Gated>
struct WeightTile {
  static constexpr int kColumns = Gated ? kTileRows / 2 : kTileRows;
  const Weights& first;
  const Weights& second;
  int top;
  int last;  // Rows beyond N read this one again.
  u64 policy;

  const Weights& matrix(int row) const { return Gated && row >= kColumns ? second : first; }
  i64 feature(int row) const { return smaller(top + row % kColumns, last); }

  // Starts to copy `Bytes` of each row, from `offset` on. `source(weights)` gives the first row and the stride in
  // bytes. Beyond `length` it writes zeros.
  template <int Bytes, class Source>
  void copy(u32 to, int offset, int length, const Source& source) const {
    constexpr int kUnit = Bytes < 16 ? Bytes : 16;
    constexpr int kLanes = Bytes / kUnit;  // On one row.
    const int unit = threadIdx.x % kLanes;
    const bool inside = offset + unit * kUnit < length;
#pragma unroll
    for (int rows = 0; rows < kTileRows; rows += 32 / kLanes) {
      const int row = rows + threadIdx.x % 32 / kLanes;
      if (row >= kTileRows) continue;
      const auto [base, stride] = source(matrix(kLanes >= 4 ? rows : row));
      const u8* from = base + feature(row) * stride + (inside ? offset + unit * kUnit : 0);
      const u32 place = to + row * Bytes + unit * kUnit;
      // The swizzle comes last. Were the address a sum with a uniform term, CUDA 13.0's ptxas would encode a copy with
      // a cache hint as an illegal instruction.
      if constexpr (Bytes == kStepBytes)
        asm volatile(
            "cp.async.cg.shared.global.L2::cache_hint.L2::256B [%0], [%1], 16, %2, %3;" ::"r"(swizzled(row, place)),
            "l"(from), "r"(inside ? 16 : 0), "l"(policy)
            : "memory");
      else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(place), "l"(from), "n"(kUnit),
                     "r"(inside ? kUnit : 0)
                     : "memory");
    }
  }

  // Neighbouring rows are read together, so they use different halves of the banks.
  static u32 swizzled(u32 row, u32 offset) { return offset ^ (row % 2 * 64); }
};

struct ByteRows {
  const u8* base;
  int stride;
};
template <class T>
ByteRows byte_rows(const T* base, int stride) {
  return {reinterpret_cast<const u8*>(base), stride * static_cast<int>(sizeof(T))};
}

inline Words read_run(const u8* step, int row, int run) {
  return *reinterpret_cast<const Words*>(step + WeightTile<None, false>::swizzled(row, row * kStepBytes + 16 * run));
}

// The 16 bytes that one lane holds of one row of weights. A `piece` of it is 16 bytes of the activations' type.
template <class Weights>
struct WeightRun;

template <class T>
struct WeightRun<PlainWeights<T>> {
  using Element = T;
  static constexpr int kLength = 16 / sizeof(T);
  static constexpr int kSlotBytes = slot_bytes(0);
  static constexpr bool kSumsCodes = false;
  Words words;

  static ByteRows rows_of(const PlainWeights<T>& weights) { return byte_rows(weights.values, weights.stride); }
  template <class Tile>
  static void fetch(const Tile& tile, u32 slot, int step, int k) {
    tile.template copy<kStepBytes>(slot, step * kStepBytes, k * sizeof(T), rows_of);
  }
  void read(const u8* slot, int /*step*/, int row, int run) { words = read_run(slot, row, run); }
  Words piece(int /*index*/) const { return words; }
  static Words in_my_order(const Words& x) { return x; }
};

template <class T, int Bits, int Block, class Zero>
struct WeightRun<PackedWeights<T, Bits, Block, Zero>> {
  using Element = T;
  using Weights = PackedWeights<T, Bits, Block, Zero>;
  static constexpr int kLength = 128 / Bits;
  static constexpr int kPiece = 16 / sizeof(T);
  static constexpr int kBlocks = ceil_div(kLength, Block);
  static constexpr int kZeroBits = is_same<Zero, u8> ? Bits : present<Zero> ? 8 * sizeof(T) : 0;
  static constexpr int kScaleBytes = strip_bytes(Bits, Block, 8 * sizeof(T));
  static constexpr int kZeroBytes = strip_bytes(Bits, Block, kZeroBits);
  static constexpr int kScalesAt = kTileRows * kStepBytes;
  static constexpr int kZerosAt = kScalesAt + kTileRows * kScaleBytes;
  static constexpr int kSlotBytes = slot_bytes(kScaleBytes + kZeroBytes);
  static constexpr bool kByMasking = Bits == 4 && is_same<T, f16> && !is_same<Zero, T>;
  static constexpr bool kSumsCodes = kByMasking && kBlocks == 1;  // See NibbleSums.
  static_assert(Block % 8 == 0 && (Block & (Block - 1)) == 0, "a piece must lie in one block");
  static_assert(kScaleBytes < kStepBytes, "only the codes are swizzled");

  Words words;
  T scales[kBlocks];
  float zeros[kBlocks];

  static ByteRows rows_of(const Weights& weights) { return byte_rows(weights.codes, weights.code_stride); }
  template <class Tile>
  static void fetch(const Tile& tile, u32 slot, int step, int /*k*/) {
    const auto scale_rows = [](const Weights& weights) { return byte_rows(weights.scales, weights.scale_stride); };
    const auto zero_rows = [](const Weights& weights) { return byte_rows(weights.zero_points, weights.zero_stride); };
    const u32 block = static_cast<u32>(step) * 8 * kLength / Block;
    tile.template copy<kStepBytes>(slot, step * kStepBytes, tile.first.code_stride, rows_of);
    tile.template copy<kScaleBytes>(slot + kScalesAt, block * sizeof(T) / kScaleBytes * kScaleBytes,
                                    scale_rows(tile.first).stride, scale_rows);
    if constexpr (present<Zero>)
      tile.template copy<kZeroBytes>(slot + kZerosAt, block * kZeroBits / 8 / kZeroBytes * kZeroBytes,
                                     zero_rows(tile.first).stride, zero_rows);
  }

  void read(const u8* slot, int step, int row, int run) {
    words = read_run(slot, row, run);
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      const u32 block = static_cast<u32>(8 * step + run) * kLength / Block + i;
      scales[i] = reinterpret_cast<const T*>(slot + kScalesAt + row * kScaleBytes)[block % (kScaleBytes / sizeof(T))];
      if constexpr (present<Zero>) {
        const u8* strip = slot + kZerosAt + row * kZeroBytes;
        const int entry = block % (8 * kZeroBytes / kZeroBits);
        zeros[i] = is_same<Zero, u8> ? code_at<Bits>(strip, entry) : widen(reinterpret_cast<const T*>(strip)[entry]);
      }
    }
  }

  float zero(int block) const { return present<Zero> ? zeros[block] : 1 << (Bits - 1); }

  Words piece(int index) const {
    const float scale = widen(scales[kPiece * index / Block]);
    const float zero = this->zero(kPiece * index / Block);
    const auto weight = [&](int j) {
      const int bit = (kPiece * index + j) * Bits;
      return (static_cast<float>(words[bit / 32] >> bit % 32 & ((1 << Bits) - 1)) - zero) * scale;
    };
    Words values;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kByMasking)
        values[i] = i % 2 == 0 ? expand_nibbles<false, false>(words[index] >> 4 * i, zero, scale)
                               : expand_nibbles<true, true>(words[index] >> 4 * (i - 1), zero, scale);
      else if constexpr (is_same<T, float>)
        values[i] = __float_as_uint(weight(i));
      else
        values[i] = pack_pair<T>(weight(2 * i), weight(2 * i + 1));
    }
    return values;
  }

  // Masking pairs code i with code i + 4.
  static Words in_my_order(const Words& x) {
    if constexpr (!kByMasking) return x;
    return {{__byte_perm(x[0], x[2], 0x5410), __byte_perm(x[0], x[2], 0x7632), __byte_perm(x[1], x[3], 0x5410),
             __byte_perm(x[1], x[3], 0x7632)}};
  }
};

}  // namespace ortx::device
