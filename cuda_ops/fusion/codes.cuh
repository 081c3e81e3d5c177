// To and from 8-bit codes. A quantised epilogue has time for about a dozen instructions an element, so these count
// them.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

template <class T>
inline constexpr bool is_integer_code = is_same<T, i8> || is_same<T, u8>;
template <class T>
inline constexpr bool is_float_code = is_same<T, f8e4m3fn> || is_same<T, f8e5m2>;

// Codes that stay four to a register. The compiler would give each element of a Vector its own.
template <class T, int N>
struct PackedCodes {
  static_assert(sizeof(T) == 1 && N % 4 == 0, "they fill whole words");
  Vector<u32, N / 4> words;

  T operator[](int i) const { return T{static_cast<Conditional<is_same<T, i8>, i8, u8>>(words[i / 4] >> i % 4 * 8)}; }
};
template <class T, int N>
void store_vector(T* address, const PackedCodes<T, N>& codes) {
  store_vector(reinterpret_cast<u32*>(address), codes.words);
}

// Adding this to a float of less than 2^22 rounds it to an integer, at eight times the rate of a conversion.
inline constexpr float kRounder = 12582912.0F;

template <class Zero>
float zero_point_or_none(Zero zero_point) {
  if constexpr (present<Zero>)
    return static_cast<float>(zero_point);
  else
    return 0;
}

// What `to_code` takes. Rounding comes before the zero point, which matters for ties.
template <class T, class Zero = None>
float with_zero_point(float x, Zero zero_point = {}) {
  if constexpr (!present<Zero>)
    return x;
  else if constexpr (is_float_code<T>)
    return x + zero_point;
  else
    return __fsub_rn(__fadd_rn(x, kRounder), kRounder - static_cast<float>(zero_point));
}

// Two 8-bit floats, the first in the low byte.
template <class T>
u32 to_float_codes(float first, float second) {
#if __CUDA_ARCH__ >= 890
  u16 pair;
  if constexpr (is_same<T, f8e4m3fn>)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  else
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  return pair;
#else
  const auto bits = [](float x) -> u32 { return T::from(clamp(x, -T::largest(), T::largest())).bits; };
  return bits(first) | bits(second) << 8;
#endif
}

// Rounds and saturates. NaN becomes the integer 0.
template <class T>
T to_code(float x) {
  if constexpr (is_float_code<T>) {
    return {static_cast<u8>(to_float_codes<T>(x, 0))};
  } else {
#ifdef __CUDA_ARCH__
    return static_cast<T>(clamp<int>(__float2int_rn(x), lowest<T>(), highest<T>()));
#else
    return convert<T>(clamp<float>(rint(x), lowest<T>(), highest<T>()));
#endif
  }
}

#ifdef __CUDA_ARCH__
// `rest` moves up by two bytes. With its conversions, this is one instruction from sm_86 on.
template <class T>
u32 prepend_codes(float first, float second, u32 rest) {
  if constexpr (is_float_code<T>) return rest << 16 | to_float_codes<T>(first, second);
  const int low = __float2int_rn(first);
  const int high = __float2int_rn(second);
  if constexpr (is_same<T, i8>)
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(rest) : "r"(high), "r"(low));
  else
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(rest) : "r"(high), "r"(low));
  return rest;
}
#endif

template <class T, int N>
auto to_codes(const Vector<float, N>& x) {
#ifdef __CUDA_ARCH__
  if constexpr (N % 4 == 0) {
    PackedCodes<T, N> codes;
#pragma unroll
    for (int i = 0; i < N; i += 4)
      codes.words[i / 4] = prepend_codes<T>(x[i], x[i + 1], prepend_codes<T>(x[i + 2], x[i + 3], 0));
    return codes;
  } else
#endif
  {
    Vector<T, N> codes;
#pragma unroll
    for (int i = 0; i < N; ++i) codes[i] = to_code<T>(x[i]);
    return codes;
  }
}

inline float round_between(float x, float low, float high) {
  return __fsub_rn(__fadd_rn(fmin(fmax(x, low), high), kRounder), kRounder);
}

// x as an integer code, less the zero point, without leaving the float pipes. x must not be NaN.
template <class T, class Zero = None>
float centred_code(float x, Zero zero_point = {}) {
  const float zero = zero_point_or_none(zero_point);
  return round_between(x, static_cast<float>(lowest<T>()) - zero, static_cast<float>(highest<T>()) - zero);
}

namespace pointwise {

template <class Out, class Zero = None>
Compute<Out> Quantize(float x, Zero zero_point = {}) {
  return widen(to_code<Out>(with_zero_point<Out>(x, zero_point)));
}

template <class Out, class X, class Scale = None, class Zero = None>
float Dequantize(X code, [[maybe_unused]] Scale scale = {}, [[maybe_unused]] Zero zero_point = {}) {
  auto x = static_cast<float>(code);
  if constexpr (present<Zero>) x -= static_cast<float>(zero_point);
  if constexpr (present<Scale>) x = __fmul_rn(x, scale);
  return x;
}

template <class Out, class X>
Out FlipSign(X code) {
  return static_cast<Out>(code ^ 0x80);
}

template <class Out>
float MulAdd(float x, float factor, float addend) {
  return fma(x, factor, addend);
}

}  // namespace pointwise
}  // namespace ortx::device
