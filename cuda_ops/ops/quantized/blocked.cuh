#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

inline float packed_code(const Strided<u8, 2>& bytes, i64 row, i64 index, int bits) {
  return (bytes(row, index * bits / 8) >> (index * bits % 8)) & ((1 << bits) - 1);
}

template <class T, class Zero, int ZeroRank, class Block>
void expand_codes(i64 i, Strided<u8, 2> codes, Strided<T, 2> scales, Strided<Zero, ZeroRank> zero_points,
                  const Block* blocks, i64 length, int bits, i64 block_size, Fault bad_block, T* y) {
  const i64 row = i / length;
  const i64 column = i % length;
  i64 block = column / block_size;
  if constexpr (present<Block>) {
    block = blocks[column];
    if (block < 0 || block >= scales.shape[1]) {
      y[i] = T{};
      return bad_block.raise();
    }
  }
  Compute<T> zero = 1 << (bits - 1);
  if constexpr (is_same<Zero, u8>)
    zero = packed_code(zero_points, row, block, bits);
  else if constexpr (present<Zero>)
    zero = widen(zero_points(row, block));
  y[i] = convert<T>((packed_code(codes, row, column, bits) - zero) * widen(scales(row, block)));
}

}  // namespace ortx::device
