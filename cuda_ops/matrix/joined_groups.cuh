#pragma once

#include "cuda_ops/matrix/general.cuh"

namespace ortx::device {

// Looks at `Width` neighbours of the dense, channels-last x. If one is not finite, every output whose joined group has
// read it is computed again from its own group alone. Threads that meet at an output write the same value.
template <int Width, class X, class W, int Rank, class Store>
void mend_readers(i64 i, const Strided<X, Rank>& x, const Strided<W, Rank>& weights, const Dims<Rank>& sizes,
                  const Dims<Rank - 2>& strides, const Dims<Rank - 2>& dilations, const Dims<Rank - 2>& pads,
                  i64 filters_in_group, i64 joined, const Store& store) {
  constexpr int kSpatial = Rank - 2;
  const auto values = load_vector<Width>(x.data + i * Width);
  bool finite = true;
#pragma unroll
  for (int k = 0; k < Width; ++k) finite &= isfinite(widen(values[k]));
  if (finite) return;

  Dims<kSpatial + 1> image{{x.shape[0]}};
  Dims<kSpatial> kernel;
  for (int axis = 0; axis < kSpatial; ++axis)
    image[axis + 1] = x.shape[axis + 2], kernel[axis] = weights.shape[axis + 2];
  const Dims<kSpatial + 1> at = unravel(i * Width / x.shape[1], image);
  const i64 filters = joined * filters_in_group;
  const i64 first_filter = i * Width % x.shape[1] / (joined * weights.shape[1]) * filters;

#pragma unroll 1
  for (i64 index = 0; index < kernel.product(); ++index) {
    const Dims<kSpatial> tap = unravel(index, kernel);
    i64 pixel = at[0];
    bool reads = true;
    for (int axis = 0; axis < kSpatial; ++axis) {
      const i64 start = at[axis + 1] + pads[axis] - tap[axis] * dilations[axis];
      reads &= start >= 0 && start % strides[axis] == 0 && start / strides[axis] < sizes[axis + 1];
      pixel = pixel * sizes[axis + 1] + start / strides[axis];
    }
#pragma unroll 1
    for (i64 filter = first_filter; reads && filter < first_filter + filters; ++filter)
      general_conv<true>(pixel * sizes[Rank - 1] + filter, x, weights, sizes, strides, dilations, pads,
                         filters_in_group, store);
  }
}

template <int Width, class... Operands>
void separate_groups(i64 thread, i64 threads, i64 vectors, const int* saw_nan, const Operands&... operands) {
  if (*saw_nan == 0) return;
#pragma unroll 1
  for (i64 i = thread; i < vectors; i += threads) mend_readers<Width>(i, operands...);
}

}  // namespace ortx::device
