// One function for each Pointwise::function. It gets widened inputs and then the parameters, and its caller rounds the
// result with convert<Out>.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device::pointwise {

// Integers as unsigned ones, whose overflow wraps around.
template <class T>
auto wrapping(T x) {
  return static_cast<Conditional<is_float<T>, T, Conditional<sizeof(T) == 8, u64, u32>>>(x);
}

template <class T>
auto real(T x) {
  return static_cast<Conditional<is_float<T>, T, double>>(x);
}

template <class T>
inline constexpr bool is_signed = T(-1) < T(0);

template <class T>
bool is_negative(T x) {
  if constexpr (is_signed<T>)
    return x < 0;
  else
    return false;
}

// The arguments x, y and z have the result's type T.
#define ORTX_FUNCTION(Name, parameters, ...)       \
  template <class Out, class T = Compute<Out>>     \
  Compute<Out> Name parameters {                   \
    return static_cast<Compute<Out>>(__VA_ARGS__); \
  }
#define ORTX_UNARY(Name, ...) ORTX_FUNCTION(Name, (Compute<Out> x), __VA_ARGS__)
#define ORTX_BINARY(Name, ...) ORTX_FUNCTION(Name, (Compute<Out> x, Compute<Out> y), __VA_ARGS__)
#define ORTX_TERNARY(Name, ...) ORTX_FUNCTION(Name, (Compute<Out> x, Compute<Out> y, Compute<Out> z), __VA_ARGS__)
#define ORTX_COMPARISON(Name, ...)       \
  template <class Out, class X, class Y> \
  bool Name(X x, Y y) {                  \
    return __VA_ARGS__;                  \
  }

template <class Out, class X>
Compute<Out> Cast(X x) {
  if constexpr (is_float<Out> && is_same<X, Compute<Out>>)
    return x;
  else
    return widen(convert<Out>(x));
}

// Never contracted into a multiply-add: Floor(a * b + c) must see the rounded product.
inline float product(float x, float y) { return __fmul_rn(x, y); }
inline double product(double x, double y) { return __dmul_rn(x, y); }
template <class T>
T product(T x, T y) {
  return static_cast<T>(wrapping(x) * wrapping(y));
}

// An integer divided by zero has quotient and remainder 0.
template <class T>
T quotient(T x, T y) {
  if constexpr (is_float<T>)
    return x / y;
  else
    return static_cast<T>(y == 0 ? 0 : is_signed<T> && y == T(-1) ? static_cast<T>(0 - wrapping(x)) : x / y);
}

template <class T>
T truncated_remainder(T x, T y) {
  if constexpr (is_float<T>)
    return fmod(x, y);
  else
    return static_cast<T>(y == 0 || (is_signed<T> && y == T(-1)) ? 0 : x % y);
}

template <class T>
T floored_remainder(T x, T y) {
  const T rest = truncated_remainder(x, y);
  if constexpr (is_float<T>)
    if (rest == 0) return copysign(rest, y);
  return static_cast<T>(rest != 0 && is_negative(rest) != is_negative(y) ? rest + y : rest);
}

template <class T>
T magnitude(T x) {
  if constexpr (is_float<T>)
    return fabs(x);
  else
    return is_negative(x) ? static_cast<T>(0 - wrapping(x)) : x;
}

ORTX_BINARY(Add, wrapping(x) + wrapping(y))
ORTX_BINARY(Sub, wrapping(x) - wrapping(y))
ORTX_BINARY(Mul, product(x, y))
ORTX_BINARY(Div, quotient(x, y))
ORTX_BINARY(Mod, floored_remainder(x, y))
ORTX_BINARY(FMod, truncated_remainder(x, y))
ORTX_UNARY(Neg, -wrapping(x))
ORTX_UNARY(Abs, magnitude(x))
ORTX_UNARY(Sign, x > 0 ? T(1) : is_negative(x) ? T(-1) : x)

template <class Out, class X, class Y>
Compute<Out> Pow(X x, Y y) {
  if constexpr (!is_float<X> && !is_float<Y>) {
    if (static_cast<i64>(y) < 0 && x != 1 && x != -1) return 0;
    X result = 1;
    for (u64 bits = static_cast<u64>(y); bits != 0; bits >>= 1, x = product(x, x))
      if ((bits & 1) != 0) result = product(result, x);
    return result;
  } else if constexpr (!is_float<X>) {
    return Cast<Out>(pow(real(x), static_cast<double>(y)));
  } else {
    // Norms and Gelu are exported with these two exponents, and pow costs some forty times as much.
    if (y == 2) return product(x, x);
    if (y == 3) return product(product(x, x), x);
    using Real = Conditional<is_same<X, Y>, X, double>;
    return static_cast<X>(pow(static_cast<Real>(x), static_cast<Real>(y)));
  }
}

template <class Out, class... X>
Compute<Out> Sum(X... x) {
  return static_cast<Compute<Out>>((... + wrapping(x)));
}
template <class Out, class... X>
Compute<Out> Mean(X... x) {
  return Sum<Out>(x...) / static_cast<Compute<Out>>(sizeof...(x));
}
template <class Out, class... Y>
Compute<Out> Max(Compute<Out> x, Y... y) {
  ((x = y > x || y != y ? y : x), ...);
  return x;
}
template <class Out, class... Y>
Compute<Out> Min(Compute<Out> x, Y... y) {
  ((x = y < x || y != y ? y : x), ...);
  return x;
}

template <class Out, class Low = None, class High = None>
Compute<Out> Clip(Compute<Out> x, [[maybe_unused]] Low low = {}, [[maybe_unused]] High high = {}) {
  if constexpr (present<Low>) x = larger<Compute<Out>>(x, low);
  if constexpr (present<High>) x = smaller<Compute<Out>>(x, high);
  return x;
}
ORTX_TERNARY(ClipBetween, clamp(x, y, z))
ORTX_FUNCTION(Where, (bool condition, Compute<Out> x, Compute<Out> y), condition ? x : y)

ORTX_UNARY(Ceil, ceil(x))
ORTX_UNARY(Floor, floor(x))
ORTX_UNARY(Round, rint(x))
ORTX_UNARY(Reciprocal, 1 / x)
ORTX_UNARY(Sqrt, sqrt(x))
ORTX_UNARY(Exp, exp(x))
ORTX_UNARY(Log, log(x))
ORTX_UNARY(Expm1, expm1(x))
ORTX_UNARY(Log1p, log1p(x))
ORTX_UNARY(Erf, Cast<Out>(erf(real(x))))
ORTX_UNARY(Sin, sin(x))
ORTX_UNARY(Cos, cos(x))
ORTX_UNARY(Tan, tan(x))
ORTX_UNARY(Asin, asin(x))
ORTX_UNARY(Acos, acos(x))
ORTX_UNARY(Atan, atan(x))
ORTX_UNARY(Sinh, sinh(x))
ORTX_UNARY(Cosh, cosh(x))
ORTX_UNARY(Tanh, tanh(x))
ORTX_UNARY(Asinh, asinh(x))
ORTX_UNARY(Acosh, acosh(x))
ORTX_UNARY(Atanh, atanh(x))

ORTX_UNARY(Relu, is_negative(x) ? T(0) : x)
ORTX_BINARY(PRelu, is_negative(x) ? product(x, y) : x)
ORTX_BINARY(LeakyRelu, x < 0 ? x * y : x)
ORTX_BINARY(ThresholdedRelu, x > y ? x : 0)
ORTX_BINARY(Elu, x < 0 ? y * expm1(x) : x)
ORTX_BINARY(Celu, x < 0 ? y * expm1(x / y) : x)
ORTX_TERNARY(Selu, (x > 0 ? x : y * expm1(x)) * z)
ORTX_UNARY(Sigmoid, 1 / (1 + exp(-x)))
ORTX_BINARY(Swish, x / (1 + exp(-y * x)))
ORTX_UNARY(Gelu, T(0.5) * x * (1 + erf(x * T(0.70710678118654752))))
// (1 + tanh u) / 2 is the sigmoid of 2u, and the constant is 2 sqrt(2 / pi).
ORTX_UNARY(GeluTanh, Swish<Out>(x, T(1.5957691216057307) * (1 + T(0.044715) * x * x)))
ORTX_TERNARY(HardSigmoid, clamp<T>(y* x + z, 0, 1))
ORTX_UNARY(HardSwish, clamp<T>(x + 3, 0, 6) * T(1.0 / 6) * x)
ORTX_UNARY(Softplus, larger<T>(x, 0) + log1p(exp(-fabs(x))))
ORTX_UNARY(Softsign, x / (1 + fabs(x)))
ORTX_UNARY(Mish, tanh(Softplus<Out>(x)) * x)

template <class Out, class X, class Real>
Compute<Out> Shrink(X x, Real threshold, Real bias) {
  const auto value = real(x);
  return Cast<Out>(value < -threshold ? value + bias : value > threshold ? value - bias : 0);
}

ORTX_COMPARISON(Equal, x == y)
ORTX_COMPARISON(Less, x < y)
ORTX_COMPARISON(Greater, x > y)
ORTX_COMPARISON(LessOrEqual, x <= y)
ORTX_COMPARISON(GreaterOrEqual, x >= y)

template <class Out, class X>
bool IsNaN(X x) {
  return x != x;
}
template <class Out, class X, class Real>
bool IsInf(X x, Real detect_negative, Real detect_positive) {
  return isinf(x) && (x < 0 ? detect_negative : detect_positive) != 0;
}

ORTX_UNARY(Not, !x)
ORTX_BINARY(And, (x && y))
ORTX_BINARY(Or, x || y)
ORTX_BINARY(Xor, x != y)
ORTX_UNARY(BitwiseNot, ~x)
ORTX_BINARY(BitwiseAnd, (x & y))
ORTX_BINARY(BitwiseOr, x | y)
ORTX_BINARY(BitwiseXor, x ^ y)
ORTX_BINARY(ShiftLeft, static_cast<u64>(y) < 8 * sizeof(T) ? wrapping(x) << y : 0)
ORTX_BINARY(ShiftRight, static_cast<u64>(y) < 8 * sizeof(T) ? x >> y : is_negative(x) ? T(-1) : T(0))

template <class Out, class X, class Real>
float SaturatingCast(X x, Real largest, Real clamps_infinity) {
  using Value = decltype(real(x));
  const Value value = real(x);
  return Cast<Out>(isinf(value) && clamps_infinity == 0 ? value : clamp<Value>(value, -largest, largest));
}

// `mode` is 0 for up, 1 for down and 2 for nearest.
template <class Out, class X, class Real>
float CastToPowerOfTwo(X x, Real mode, Real saturates) {
  const double least = 0x1p-127;
  const double most = 0x1p127;
  double size = fabs(static_cast<double>(x));
  if (size != size || (saturates == 0 && (size < least || size > most))) return quiet_nan();
  size = clamp(size, least, most);
  const int exponent = ilogb(size);
  const double fraction = ldexp(size, -exponent);
  const bool rises = mode == 0 ? fraction > 1 : mode == 2 && fraction >= 1.5;
  return static_cast<float>(ldexp(rises ? 2.0 : 1.0, exponent));
}

#undef ORTX_FUNCTION
#undef ORTX_UNARY
#undef ORTX_BINARY
#undef ORTX_TERNARY
#undef ORTX_COMPARISON

}  // namespace ortx::device::pointwise
