// ONNX's element types in device code, and the conversions between them.
#pragma once

#include "cuda_ops/device/integers.cuh"

namespace ortx::device {

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <bool Condition, class A, class B>
struct Choose {
  using Type = A;
};
template <class A, class B>
struct Choose<false, A, B> {
  using Type = B;
};
template <bool Condition, class A, class B>
using Conditional = typename Choose<Condition, A, B>::Type;

// The element type of an omitted operand: `if constexpr (present<Bias>)`.
struct None {};
template <class T>
inline constexpr bool present = !is_same<const T, const None>;

inline float infinity() { return __uint_as_float(0x7F800000U); }
inline float quiet_nan() { return __uint_as_float(0x7FC00000U); }

inline constexpr u32 kNoCode = ~0U;

// Rounds to nearest, ties to even. What is too large becomes infinity, or else NaN, or else the largest value.
template <class Bits, int Mantissa, int Bias, u32 Sign, u32 Largest, u32 Infinity, u32 NaN>
struct SmallFloat {
  Bits bits;

  float value() const {
    const u32 magnitude = bits & (Sign - 1);
    if (bits == NaN || (magnitude > Largest && magnitude != Infinity)) return quiet_nan();
    const float size = magnitude == Infinity ? infinity()
                       : magnitude >> Mantissa == 0
                           ? ldexp(static_cast<float>(magnitude), 1 - Bias - Mantissa)
                           : __uint_as_float((magnitude << (23 - Mantissa)) + ((127U - Bias) << 23));
    return (bits & Sign) != 0 ? -size : size;
  }

  template <class Real>
  static SmallFloat from(Real x) {
    const u32 sign = signbit(x) ? Sign : 0;
    if (x != x) return {static_cast<Bits>(NaN == kNoCode ? Sign : NaN)};
    const u32 overflow = sign | (Infinity != kNoCode ? Infinity : NaN != kNoCode ? NaN : Largest);
    if (isinf(x)) return {static_cast<Bits>(overflow)};
    const int exponent = x == 0 || ilogb(x) < 1 - Bias ? 1 - Bias : ilogb(x);
    const u32 magnitude =
        ((exponent + Bias - 1) << Mantissa) + static_cast<u32>(rint(ldexp(fabs(x), Mantissa - exponent)));
    if (magnitude > Largest) return {static_cast<Bits>(overflow)};
    return {static_cast<Bits>(magnitude == 0 && NaN == Sign ? 0 : sign | magnitude)};
  }

  static float largest() { return SmallFloat{Largest}.value(); }
};

using f16 = SmallFloat<u16, 10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00>;
using bf16 = SmallFloat<u16, 7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0>;
using f8e4m3fn = SmallFloat<u8, 3, 7, 0x80, 0x7E, kNoCode, 0x7F>;
using f8e4m3fnuz = SmallFloat<u8, 3, 8, 0x80, 0x7F, kNoCode, 0x80>;
using f8e5m2 = SmallFloat<u8, 2, 15, 0x80, 0x7B, 0x7C, 0x7E>;
using f8e5m2fnuz = SmallFloat<u8, 2, 16, 0x80, 0x7F, kNoCode, 0x80>;
using f6e2m3 = SmallFloat<u8, 3, 1, 0x20, 0x1F, kNoCode, kNoCode>;
using f6e3m2 = SmallFloat<u8, 2, 3, 0x20, 0x1F, kNoCode, kNoCode>;
using f4e2m1 = SmallFloat<u8, 1, 1, 0x8, 0x7, kNoCode, kNoCode>;

#ifdef __CUDA_ARCH__
template <>
inline float f16::value() const {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
template <>
template <>
inline f16 f16::from<float>(float x) {
  f16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
  return y;
}
#if __CUDA_ARCH__ >= 890
template <>
inline float f8e4m3fn::value() const {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16{bits}));
  return f16{static_cast<u16>(pair)}.value();
}
#endif
template <>
inline float f8e5m2::value() const {
  return f16{static_cast<u16>(bits << 8)}.value();
}
template <>
inline float bf16::value() const {
  return __uint_as_float(static_cast<u32>(bits) << 16);
}
template <>
template <>
inline bf16 bf16::from<float>(float x) {
  bf16 y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
  return y;
}
#endif

// A bare exponent: no sign, no zero and no infinity. Ties round up.
struct f8e8m0 {
  u8 bits;

  float value() const { return bits == 0xFF ? quiet_nan() : ldexp(1.0F, bits - 127); }
  template <class Real>
  static f8e8m0 from(Real x) {
    if (x != x || isinf(x)) return {0xFF};
    if (x == 0) return {0};
    const int code = ilogb(x) + 127 + (ldexp(fabs(x), -ilogb(x)) >= Real(1.5) ? 1 : 0);
    return {static_cast<u8>(code < 0 ? 0 : code > 0xFF ? 0xFF : code)};
  }
  static float largest() { return f8e8m0{0xFE}.value(); }
};

// Unpacked: the low bits of a byte.
template <int Width, bool Signed>
struct SmallInt {
  static constexpr int kLowest = Signed ? -(1 << (Width - 1)) : 0;
  static constexpr int kHighest = kLowest + (1 << Width) - 1;
  u8 bits;

  int value() const { return bits > kHighest ? bits - (1 << Width) : bits; }
};
using i4 = SmallInt<4, true>;
using u4 = SmallInt<4, false>;
using i2 = SmallInt<2, true>;
using u2 = SmallInt<2, false>;

// Complex numbers are only ever moved.
struct alignas(8) c64 {
  float parts[2];
};
struct alignas(16) c128 {
  double parts[2];
};

template <class T>
inline constexpr bool is_small_float = requires { T::largest(); };
template <class T>
inline constexpr bool is_small_int = requires { T::kHighest; };
template <class T>
inline constexpr bool is_float = is_small_float<T> || is_same<const T, const float> || is_same<const T, const double>;

// The value in a type that has arithmetic: float for the small floats, int for the small integers, else T itself.
template <class T>
auto widen(T x) {
  if constexpr (is_small_float<T> || is_small_int<T>)
    return x.value();
  else
    return x;
}
template <class T>
using Compute = decltype(widen(T{}));

// What sums of T are kept in.
template <class T>
using Accumulator = Conditional<is_float<T>, Compute<T>, Conditional<is_same<Compute<T>, u64>, u64, i64>>;

// Truncates. What does not fit saturates, and NaN is 0, as in the reference.
template <class Integer, class Real>
Integer truncate(Real x) {
  constexpr bool kSigned = is_same<Integer, i64>;
  constexpr Integer kHighest = kSigned ? ~0UL >> 1 : ~0UL;
  constexpr Integer kLowest = kSigned ? ~kHighest : 0;
  if (x != x) return 0;
  return x >= static_cast<Real>(kHighest)  ? kHighest
         : x <= static_cast<Real>(kLowest) ? kLowest
                                           : static_cast<Integer>(x);
}

// From any element type to any other. Floats round to nearest, and integers wrap around.
template <class To, class From>
To convert(From from) {
  if constexpr (is_same<To, From>) {
    return from;
  } else {
    const auto x = widen(from);
    if constexpr (is_same<To, bool>)
      return x != 0;
    else if constexpr (is_small_float<To>)
      return To::from(static_cast<Conditional<is_float<From>, Compute<From>, double>>(x));
    else if constexpr (is_float<From> && !is_float<To>)
      return convert<To>(truncate<Conditional<is_same<To, u64>, u64, i64>>(x));
    else if constexpr (is_small_int<To>)
      return To{static_cast<u8>(x & (To::kHighest - To::kLowest))};
    else
      return static_cast<To>(x);
  }
}

// The extremes of a type, as Compute<T>. For floats they are the infinities.
template <class T>
Compute<T> highest() {
  if constexpr (is_float<T>)
    return infinity();
  else if constexpr (is_small_int<T>)
    return T::kHighest;
  else if constexpr (is_same<Compute<T>, bool>)
    return true;
  else
    return static_cast<T>(~0UL >> (64 - 8 * sizeof(T) + (T(-1) < T(0) ? 1 : 0)));
}
template <class T>
Compute<T> lowest() {
  if constexpr (is_float<T>)
    return -infinity();
  else if constexpr (is_small_int<T>)
    return T::kLowest;
  else if constexpr (is_same<Compute<T>, bool>)
    return false;
  else
    return static_cast<T>(~highest<T>());
}

}  // namespace ortx::device
