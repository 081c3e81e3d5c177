#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// One pass of Stockham's FFT: joins each `radix` transforms of `done` points into one. Arrays hold complex pairs.
inline void fourier_pass(i64 i, const double* from, const double* roots, i64 length, i64 done, i64 radix, double* to) {
  const i64 position = i % length;
  const i64 joined = done * radix;
  const i64 bin = position % joined;
  const i64 first = i - position + position / joined * done + position % done;
  double real = from[2 * first];
  double imaginary = from[2 * first + 1];
  for (i64 r = 1; r < radix; ++r) {
    const double* x = from + 2 * (first + r * (length / radix));
    const double* root = roots + 2 * (r * bin % joined * (length / joined));
    real += x[0] * root[0] - x[1] * root[1];
    imaginary += x[0] * root[1] + x[1] * root[0];
  }
  to[2 * i] = real;
  to[2 * i + 1] = imaginary;
}

}  // namespace ortx::device
