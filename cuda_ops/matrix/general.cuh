// MatMul and Conv for any type, rank and strides: one thread to an output element.
#pragma once

#include "cuda_ops/fusion/elementwise.cuh"

namespace ortx::device {

template <class Store, class Sum>
void store_element(const Store& store, i64 i, i64 columns, Sum sum) {
  const auto row = static_cast<typename Store::Index>(i / columns);
  const auto column = static_cast<typename Store::Index>(i % columns);
  store.finish(store.load(row, column), row, column, Vector<Sum, 1>{sum});
}

// `a` and `b` are the first factors of each output element, and the next ones lie a stride further.
template <class A, class B, int Rank, class Store>
void general_matmul(i64 i, Strided<A, Rank> a, Strided<B, Rank> b, i64 depth, i64 a_stride, i64 b_stride, i64 columns,
                    const Store& store) {
  using Sum = Accumulator<A>;
  const Dims<Rank> index = unravel(i, a.shape);
  const A* left = &a[index];
  const B* right = &b[index];
  Sum sum = 0;
#pragma unroll 4
  for (i64 k = 0; k < depth; ++k)
    sum += static_cast<Sum>(widen(left[k * a_stride])) * static_cast<Sum>(widen(right[k * b_stride]));
  store_element(store, i, columns, sum);
}

// `i` counts the output in its memory order, which `sizes` is in too.
template <bool ChannelsLast, class X, class W, int Rank, class Store>
void general_conv(i64 i, Strided<X, Rank> x, Strided<W, Rank> weights, Dims<Rank> sizes, Dims<Rank - 2> strides,
                  Dims<Rank - 2> dilations, Dims<Rank - 2> pads, i64 filters_in_group, const Store& store) {
  using Sum = Accumulator<X>;
  constexpr int kSpatial = Rank - 2;
  const Dims<Rank> out = unravel(i, sizes);
  const i64 filter = out[ChannelsLast ? Rank - 1 : 1];
  const i64 channels = weights.shape[1];
  Dims<kSpatial> kernel;
  for (int axis = 0; axis < kSpatial; ++axis) kernel[axis] = weights.shape[axis + 2];

  Sum sum = 0;
  Dims<kSpatial> tap{};
  for (i64 left = kernel.product(); left > 0; --left) {
    i64 source = out[0] * x.strides[0] + filter / filters_in_group * channels * x.strides[1];
    i64 weight = filter * weights.strides[0];
    bool inside = true;
    for (int axis = 0; axis < kSpatial; ++axis) {
      const i64 position =
          out[axis + (ChannelsLast ? 1 : 2)] * strides[axis] - pads[axis] + tap[axis] * dilations[axis];
      inside &= position >= 0 && position < x.shape[axis + 2];
      source += inside ? position * x.strides[axis + 2] : 0;
      weight += tap[axis] * weights.strides[axis + 2];
    }
    for (i64 channel = 0; inside && channel < channels; ++channel)
      sum += static_cast<Sum>(widen(x.data[source + channel * x.strides[1]])) *
             static_cast<Sum>(widen(weights.data[weight + channel * weights.strides[1]]));
    for (int axis = kSpatial - 1; axis >= 0; --axis) {
      if (++tap[axis] < kernel[axis]) break;
      tap[axis] = 0;
    }
  }
  store_element(store, i, sizes[Rank - 1], sum);
}

}  // namespace ortx::device
