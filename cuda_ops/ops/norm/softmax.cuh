#pragma once

#include "cuda_ops/ops/helpers/quick_math.cuh"

namespace ortx::device {

// `total` is what reducers::SoftmaxStatistics makes of the row's sum.
template <bool kLogarithm, class Real>
Real softmax_of(Real x, Real peak, Real total) {
  return kLogarithm ? x - peak - total : quick_exp(x - peak) * total;
}

// x and y are dense, and have the shape of `statistics`, whose last size kWidth divides.
template <bool kLogarithm, int kWidth, class X, class Y, class Real, int kRank>
void apply_softmax(i64 i, const X* x, Y* y, Strided<Real, kRank> statistics) {
  const Real* own = &statistics.flat(i * kWidth);
  Vector<Real, kWidth> values = convert_each<Real>(load_vector<kWidth>(x + i * kWidth));
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    const Vector<Real, 2> pair = load_vector<2>(own + k * statistics.strides[kRank - 1]);
    values[k] = softmax_of<kLogarithm>(values[k], pair[0], pair[1]);
  }
  store_vector(y + i * kWidth, convert_each<Y>(values));
}

}  // namespace ortx::device
