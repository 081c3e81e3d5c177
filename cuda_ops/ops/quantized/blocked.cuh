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

template <int Bits, bool Signed, int DefaultZero, class Index, class T, class Zero>
void gather_packed_rows(i64 i, const u8* codes, const Index* indices, Strided<T, 2> scales, const Zero* zero_points,
                        i64 zeros_in_row, i64 length, i64 block_size, T* y) {
  const auto code_at = [](const u8* bytes, i64 index) {
    const int code = bytes[index * Bits / 8] >> (index * Bits % 8) & ((1 << Bits) - 1);
    return static_cast<float>(Signed && code >= 1 << (Bits - 1) ? code - (1 << Bits) : code);
  };
  const i64 index = indices[i / length];
  const i64 row = index < 0 ? index + scales.shape[0] : index;
  const i64 column = i % length;
  if (row < 0 || row >= scales.shape[0]) {
    y[i] = T{};
    return;
  }
  float zero = DefaultZero;
  if constexpr (present<Zero>) zero = code_at(zero_points, row * zeros_in_row + column / block_size);
  y[i] = convert<T>((code_at(codes, row * length + column) - zero) * widen(scales(row, column / block_size)));
}

}  // namespace ortx::device
