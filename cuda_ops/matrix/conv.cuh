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

}  // namespace ortx::device
