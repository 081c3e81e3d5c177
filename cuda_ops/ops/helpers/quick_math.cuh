// Arithmetic that the GPU does in an instruction or two. The float forms are good to a few units in the last place.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

template <class T>
T quick_exp(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (is_same<T, float>) return __expf(x);
#endif
  return exp(x);
}

// Gives 0 for a divisor beyond 2^126.
template <class T>
T quick_divide(T a, T b) {
#ifdef __CUDA_ARCH__
  if constexpr (is_same<T, float>) return __fdividef(a, b);
#endif
  return a / b;
}

// The larger or the smaller, or NaN if either is.
template <bool kLargest, class T>
T extreme_of(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (is_same<T, float>) {
    float result;
    if constexpr (kLargest)
      asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    else
      asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
  }
#endif
  return b != b || (kLargest ? b > a : b < a) ? b : a;
}

template <class To, class From, int N>
Vector<To, N> convert_each(const Vector<From, N>& values) {
  Vector<To, N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result[i] = convert<To>(values[i]);
  return result;
}

// The index type that goes with a size from `size_divisor`.
template <class Size>
using IndexFor = Conditional<is_same<Size, Divisor>, int, i64>;

// Returns i % size, and leaves i / size in `i`.
template <class Index, class Size>
Index split_off(Index& i, const Size& size) {
  const Index quotient = i / size;
  const Index remainder = i - quotient * static_cast<Index>(size);
  i = quotient;
  return remainder;
}

}  // namespace ortx::device
