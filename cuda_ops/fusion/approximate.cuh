// Quicker forms of some pointwise functions, for results that are stored in 16 bits. The error of each is
// well under that rounding.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device::approximate {

inline constexpr float kLog2E = 1.44269504F;

inline float power_of_two(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2(x);
#endif
}

inline float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

// sigmoid(x) is this of -kLog2E * x, and (1 + tanh(x)) / 2 of kTanhToBaseTwo * x.
inline float gate(float exponent) { return reciprocal(1 + power_of_two(exponent)); }
inline constexpr float kTanhToBaseTwo = -2 * kLog2E;
inline float logistic(float x, float scale) { return gate(x * (-scale * kLog2E)); }

// erf(x / unit) is tanh of this over `factor`, to within 3.7e-5: a minimax fit. Its polynomial turns round beyond 5,
// where erf is 1. The constants go into its coefficients, since the compiler may not regroup a product.
inline float erf_angle(float x, float unit = 1, float factor = 1) {
  const float unit_square = unit * unit;
  const float square = fmin(x * x, 25 * unit_square);
  factor /= unit;
  return x * (1.12814338F * factor + square * (0.10408119F * factor / unit_square +
                                               square * (-0.00178647F * factor / unit_square / unit_square)));
}

inline float Mul(float a, float b) { return a * b; }  // Free to join a following addition.
inline float Div(float a, float b) { return a * (1 / b); }
inline float Sigmoid(float x) { return logistic(x, 1); }
inline float Tanh(float x) { return fabs(x) < 0.01F ? x : 2 * logistic(x, 2) - 1; }
inline float Erf(float x) { return Tanh(erf_angle(x)); }
inline float Gelu(float x) { return x * gate(erf_angle(x, 1.41421356F, kTanhToBaseTwo)); }
inline float GeluTanh(float x) {
  constexpr float kSlope = 0.79788456F * kTanhToBaseTwo;
  return x * gate(x * (kSlope + 0.044715F * kSlope * (x * x)));
}
inline float Swish(float x, float alpha) { return x * logistic(x, alpha); }
inline float HardSwish(float x) { return x * fmin(fmax(x * (1.0F / 6) + 0.5F, 0.0F), 1.0F); }

}  // namespace ortx::device::approximate
