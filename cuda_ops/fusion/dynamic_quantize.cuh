// DynamicQuantizeLinear in two kernels. The first is spared where the kernel that makes x has a RangeTap.
#pragma once

#include "cuda_ops/fusion/taps.cuh"

namespace ortx::device {

template <int Threads, int Width, class X>
void find_ranges(const X* x, i64 vectors, const RangeTap& tap) {
  RangeTap::Writer range = tap.writer();
#pragma unroll 4
  for (i64 i = blockIdx.x * Threads + threadIdx.x; i < vectors; i += gridDim.x * Threads)
    range.see(load_vector<Width>(x + i * Width));
  range.finish<Threads>(blockIdx.x);
}

// Every block merges all the ranges for itself, while its first `Batch` vectors are on their way.
template <int Threads, int Width, int Batch, class X, class Scale, class Zero>
void quantize_in_range(const X* x, i64 vectors, const float* extremes, int range_count, u8* codes, Scale* scale_out,
                       Zero* zero_point_out) {
  const i64 apart = gridDim.x * Threads;
  i64 first = blockIdx.x * Threads + threadIdx.x;
  Vector<X, Width> loaded[Batch];
  const auto load = [&] {
#pragma unroll
    for (int i = 0; i < Batch; ++i) loaded[i] = load_vector<Width>(x + smaller(first + i * apart, vectors - 1) * Width);
  };
  load();

  Range range{};
#pragma unroll 4
  for (int i = threadIdx.x; i < range_count; i += Threads)
    range = Range::merge(range, reinterpret_cast<const Range*>(extremes)[i]);
  range = group_reduce<Threads>(range, Range::merge);
  const float scale = range.low == range.high ? 1 : (range.high - range.low) / 255;
  const u8 zero_point = to_code<u8>(-range.low / scale);
  if (first == 0) {
    if constexpr (present<Scale>) *scale_out = scale;
    if constexpr (present<Zero>) *zero_point_out = zero_point;
  }

  while (true) {
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      if (first + i * apart >= vectors) return;
      Vector<float, Width> shifted;
#pragma unroll
      for (int k = 0; k < Width; ++k) shifted[k] = with_zero_point<u8>(widen(loaded[i][k]) / scale, zero_point);
      store_vector(codes + (first + i * apart) * Width, to_codes<u8>(shifted));
    }
    first += Batch * apart;
    load();
  }
}

}  // namespace ortx::device
