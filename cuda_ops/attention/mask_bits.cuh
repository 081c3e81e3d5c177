// Masks in the form of MaskBits (registry/ops/internal/mask_bits.h).
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// `rows` holds the first entry of each row.
template <int Rank>
void pack_mask(i64 i, Strided<bool, Rank> rows, i64 key_stride, i64 keys, i64 words_in_row, u32* words) {
  const bool* row = &rows.flat(i / words_in_row);
  const i64 first = i % words_in_row / 4 * 128 + i % 4 * 2;
  u32 word = 0;
#pragma unroll
  for (int bit = 0; bit < 32; ++bit) {
    const i64 key = first + bit / 2 * 8 + bit % 2;
    word |= u32{row[smaller(key, keys - 1) * key_stride] && key < keys} << bit;
  }
  words[i] = word;
}

}  // namespace ortx::device
