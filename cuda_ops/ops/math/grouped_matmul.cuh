#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// `weights` is [groups, depth, columns], and y is [rows, choices, columns].
template <class X, class W, class Index, class Bias, class Y>
void grouped_matmul(i64 i, Strided<X, 2> x, Strided<W, 3> weights, const Index* groups, const Bias* bias,
                    Strided<Y, 3> y, Fault fault) {
  const Dims<3> at = unravel(i, y.shape);
  const i64 group = groups[i / y.shape[2]];
  if (group < 0 || group >= weights.shape[0]) return fault.raise();
  Compute<Y> sum = 0;
#pragma unroll 8
  for (i64 k = 0; k < x.shape[1]; ++k) sum += widen(x(at[0], k)) * widen(weights(group, k, at[2]));
  if constexpr (present<Bias>) sum += widen(bias[group * y.shape[2] + at[2]]);
  y[at] = convert<Y>(sum);
}

}  // namespace ortx::device
