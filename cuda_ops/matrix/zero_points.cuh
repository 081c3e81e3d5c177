// The sums that zero points call for. They wrap around, as the tensor cores' do.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// The sum of `count` codes from each of `starts` on, less a zero point for each.
template <class T, int Rank, class Zero, int ZeroRank>
void sum_centred_codes(i64 i, Strided<T, Rank> starts, i64 count, i64 stride, Strided<Zero, ZeroRank> zero_points,
                       int* sums) {
  const T* codes = &starts.flat(i);
  u32 sum = 0;
#pragma unroll 8
  for (i64 k = 0; k < count; ++k) sum += codes[k * stride];
  if constexpr (present<Zero>) sum -= static_cast<u32>(count) * zero_points.flat(i);
  sums[i] = static_cast<int>(sum);
}

// For each place and filter, the sum over the taps that lie inside the image there. `by_tap` is [filters, taps].
inline void sum_inner_taps(i64 i, const int* by_tap, const bool* inside, i64 filters, i64 taps, int* sums) {
  u32 sum = 0;
  for (i64 tap = 0; tap < taps; ++tap) sum += inside[i / filters * taps + tap] ? by_tap[i % filters * taps + tap] : 0;
  sums[i] = static_cast<int>(sum);
}

// `pixels` is [images, spatial..., groups], and `sums` has the `shape` [images, windows..., columns].
template <int Rank>
void sum_windows(i64 i, Strided<int, Rank> pixels, Dims<Rank> shape, Dims<Rank - 2> kernel, Dims<Rank - 2> strides,
                 Dims<Rank - 2> dilations, Dims<Rank - 2> pads, int* sums) {
  const Dims<Rank> window = unravel(i, shape);
  Dims<Rank> at = window;
  at[Rank - 1] /= shape[Rank - 1] / pixels.shape[Rank - 1];
  u32 sum = 0;
  Dims<Rank - 2> tap{};
  for (i64 left = kernel.product(); left > 0; --left) {
    bool inside = true;
    for (int axis = 0; axis < Rank - 2; ++axis) {
      at[axis + 1] = window[axis + 1] * strides[axis] - pads[axis] + tap[axis] * dilations[axis];
      inside &= at[axis + 1] >= 0 && at[axis + 1] < pixels.shape[axis + 1];
    }
    if (inside) sum += pixels[at];
    for (int axis = Rank - 3; axis >= 0 && ++tap[axis] == kernel[axis]; --axis) tap[axis] = 0;
  }
  sums[i] = static_cast<int>(sum);
}

}  // namespace ortx::device
