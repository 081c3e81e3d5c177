#pragma once

#include "cuda_ops/fusion/elementwise.cuh"
#include "cuda_ops/matrix/depthwise_sizes.cuh"

namespace ortx::device {

// A thread takes a vector of channels of `Run` neighbouring pixels, so each input that it loads serves several taps.
// `x` is [images, height, width, channels], and the weights are [Height, Width, channels].
template <int Height, int Width, int Stride, int Dilation, int Run, class X, class W, class Store>
void depthwise(i64 thread, const X* __restrict__ x, const W* __restrict__ weights, const DepthwiseSizes& sizes,
               const Store& store) {
  constexpr int kLanes = Store::kWidth;
  constexpr int kSpan = (Run - 1) * Stride + (Width - 1) * Dilation + 1;
  const int i = static_cast<int>(thread);
  const int channel = i % sizes.vectors * kLanes;
  const int first = i / sizes.vectors % sizes.runs * Run;
  const int line = i / sizes.vectors / sizes.runs;
  const int image = line / sizes.output_height;
  const int top = line % sizes.output_height * sizes.row_stride - sizes.pad_top;
  const int left = first * Stride - sizes.pad_left;
  const auto row_of = [&](int pixel) {
    return line * sizes.output_width + smaller(first + pixel, sizes.output_width - 1);
  };

  Vector<Conditional<is_float<X>, float, int>, kLanes> sums[Run] = {};
#pragma unroll(Height * kSpan * kLanes <= 400 ? Height : 1)
  for (int tap_row = 0; tap_row < Height; ++tap_row) {
    const int y = top + tap_row * sizes.row_dilation;
    const bool row_inside = y >= 0 && y < sizes.height;
    const X* source = x + ((image * sizes.height + y) * sizes.width + left) * sizes.channels + channel;
    Vector<X, kLanes> pixels[kSpan];
#pragma unroll
    for (int k = 0; k < kSpan; ++k) {
      pixels[k] = {};
      if (row_inside && left + k >= 0 && left + k < sizes.width)
        pixels[k] = load_vector<kLanes>(source + k * sizes.channels);
    }
#pragma unroll
    for (int tap = 0; tap < Width; ++tap) {
      const auto weight = load_vector<kLanes>(weights + (tap_row * Width + tap) * sizes.channels + channel);
#pragma unroll
      for (int pixel = 0; pixel < Run; ++pixel)
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane)
          sums[pixel][lane] += widen(pixels[pixel * Stride + tap * Dilation][lane]) * widen(weight[lane]);
    }
  }

  typename Store::Loaded loaded[Run];
#pragma unroll
  for (int pixel = 0; pixel < Run; ++pixel) loaded[pixel] = store.load(row_of(pixel), channel);
#pragma unroll
  for (int pixel = 0; pixel < Run; ++pixel)
    if (first + pixel < sizes.output_width) store.finish(loaded[pixel], row_of(pixel), channel, sums[pixel]);
}

}  // namespace ortx::device
