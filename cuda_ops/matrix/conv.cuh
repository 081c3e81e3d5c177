#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// Copies [lines..., width, channels] into dense lines of `padded_width` pixels of `Channels`, with zeros all round.
template <int Channels, class From, int Rank, class To>
void pad_pixels(i64 i, Strided<From, Rank> from, Divisor padded_width, int pad, To* to) {
  Dims<Rank> lines = from.shape;
  lines[Rank - 2] = lines[Rank - 1] = 1;
  const From* line = &from[unravel(static_cast<int>(i) / padded_width, lines)];
  const int x = static_cast<int>(i) % padded_width - pad;
  Vector<To, Channels> pixel;
#pragma unroll
  for (int channel = 0; channel < Channels; ++channel) {
    const bool inside = x >= 0 && x < from.shape[Rank - 2] && channel < from.shape[Rank - 1];
    pixel[channel] = inside ? convert<To>(line[x * from.strides[Rank - 2] + channel * from.strides[Rank - 1]]) : To{};
  }
  store_vector(to + i * Channels, pixel);
}

// The same for [images, height, width, channels], where a pixel takes those of `Rows` rows, one after another. Line j
// of an image starts at its row j * stride - pad_top.
template <int Rows, int Channels, class T>
void stack_rows(i64 i, Strided<T, 4> from, Divisor lines, Divisor padded_width, int stride, int pad_top, int pad_left,
                T* to) {
  const int line = static_cast<int>(i) / padded_width;
  const int x = static_cast<int>(i) % padded_width - pad_left;
  const int top = line % lines * stride - pad_top;
  Vector<T, Rows * Channels> pixel;
#pragma unroll
  for (int k = 0; k < Rows * Channels; ++k) {
    const int y = top + k / Channels;
    const bool inside = x >= 0 && x < from.shape[2] && y >= 0 && y < from.shape[1] && k % Channels < from.shape[3];
    pixel[k] = inside ? from(line / lines, y, x, k % Channels) : T{};
  }
  store_vector(to + i * Rows * Channels, pixel);
}

}  // namespace ortx::device
