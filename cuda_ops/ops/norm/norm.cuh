// The statistics in this file are the triples that reducers::Moments writes.
#pragma once

#include "cuda_ops/ops/helpers/quick_math.cuh"

namespace ortx::device {

// y is dense, and all arrays have its shape.
template <class X, class Real, class Scale, class Bias, class Y, int kRank>
void apply_normalization(i64 i, Strided<X, kRank> x, Strided<Real, kRank> statistics, Strided<Scale, kRank> scale,
                         Strided<Bias, kRank> bias, Y* y) {
  const Dims<kRank> index = unravel(i, x.shape);
  const Real* moments = &statistics[index];
  Real value = (widen(x[index]) - moments[0] - moments[1]) * moments[2];
  if constexpr (present<Scale>) value *= convert<Real>(scale[index]);
  if constexpr (present<Bias>) value += convert<Real>(bias[index]);
  y[i] = convert<Y>(value);
}

template <class Real, class Mean, class Inverse, int kRank>
void export_moments(i64 i, Strided<Real, kRank> statistics, Mean* mean, Inverse* inverse_deviation) {
  const Real* moments = &statistics.flat(i);
  if constexpr (present<Mean>) mean[i] = convert<Mean>(moments[0] + moments[1]);
  if constexpr (present<Inverse>) inverse_deviation[i] = convert<Inverse>(moments[2]);
}

// For each sample and channel, what makes the result (x - centre) * factor + shift.
template <class Real, class Parameter>
void group_coefficients(i64 i, Strided<Real, 2> statistics, const Parameter* scale, const Parameter* bias, i64 channels,
                        i64 channels_per_parameter, Real* centre, Real* factor, Real* shift) {
  const i64 channel = i % channels;
  const Real* moments = &statistics(i / channels, channel / (channels / statistics.shape[1]));
  const Real own_factor = moments[2] * convert<Real>(scale[channel / channels_per_parameter]);
  const Real mean = moments[0] + moments[1];
  centre[i] = mean;
  factor[i] = own_factor;
  // What rounding took from the mean goes into the shift.
  shift[i] = convert<Real>(bias[channel / channels_per_parameter]) - (moments[0] - mean + moments[1]) * own_factor;
}

// x and y are dense [outer, channels, inner].
template <class X, class Y>
void local_response_norm(i64 i, const X* x, Y* y, i64 channels, i64 inner, i64 size, double alpha, double beta,
                         double bias) {
  using Real = Compute<X>;
  const i64 channel = i / inner % channels;
  Real squares = 0;
  for (i64 k = -smaller((size - 1) / 2, channel); k <= smaller(size / 2, channels - 1 - channel); ++k) {
    const Real neighbour = widen(x[i + k * inner]);
    squares += neighbour * neighbour;
  }
  const Real base = static_cast<Real>(bias) + static_cast<Real>(alpha) / static_cast<Real>(size) * squares;
  y[i] = convert<Y>(widen(x[i]) / pow(base, static_cast<Real>(beta)));
}

}  // namespace ortx::device
