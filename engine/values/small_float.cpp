#include "engine/values/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "engine/support/error.h"

namespace ortx {
namespace {

constexpr uint32_t kAbsent = ~0U;
constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;
constexpr int kLargestExponent = 127;  // Of any of these types.
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Format {
  int mantissa_bits;
  int bias;
  uint32_t sign;
  uint32_t largest;
  uint32_t infinity;
  uint32_t nan;  // Equal to `sign` in the types that spend negative zero on it.
};

Format format_of(DType type) {
  switch (type) {
    case DType::f16: return {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00};
    case DType::bf16: return {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0};
    case DType::f8e4m3fn: return {3, 7, 0x80, 0x7E, kAbsent, 0x7F};
    case DType::f8e4m3fnuz: return {3, 8, 0x80, 0x7F, kAbsent, 0x80};
    case DType::f8e5m2: return {2, 15, 0x80, 0x7B, 0x7C, 0x7E};
    case DType::f8e5m2fnuz: return {2, 16, 0x80, 0x7F, kAbsent, 0x80};
    case DType::f6e2m3: return {3, 1, 0x20, 0x1F, kAbsent, kAbsent};
    case DType::f6e3m2: return {2, 3, 0x20, 0x1F, kAbsent, kAbsent};
    case DType::f4e2m1: return {1, 1, 0x8, 0x7, kAbsent, kAbsent};
    default: internal_error("not a small floating-point type");
  }
}

// float8e8m0 is a bare exponent: no sign, no zero and no infinity. Ties round up.
uint32_t encode_power_of_two(double value) {
  if (!std::isfinite(value)) return 0xFF;
  if (value == 0) return 0;
  int exponent = 0;
  const double fraction = std::frexp(std::abs(value), &exponent);
  return std::clamp(exponent + 126 + (fraction >= 0.75 ? 1 : 0), 0, 0xFF);
}

}  // namespace

double decode_small_float(DType type, uint32_t code) {
  if (type == DType::f8e8m0) return code == 0xFF ? kNaN : std::ldexp(1.0, static_cast<int>(code) - 127);
  const Format format = format_of(type);
  const uint32_t magnitude = code & (format.sign - 1);
  const double sign = (code & format.sign) != 0 ? -1 : 1;
  if (magnitude == format.infinity) return sign * std::numeric_limits<double>::infinity();
  if (code == format.nan || magnitude > format.largest) return kNaN;
  const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
  const uint32_t significand = magnitude - ((exponent - 1) << format.mantissa_bits);
  return sign * std::ldexp(significand, exponent - format.bias - format.mantissa_bits);
}

uint32_t encode_small_float(DType type, double value) {
  if (type == DType::f8e8m0) return encode_power_of_two(value);
  const Format format = format_of(type);
  const uint32_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return format.nan == kAbsent ? format.sign : format.nan;
  const uint32_t overflow = sign | std::min(format.infinity, format.nan == kAbsent ? format.largest : format.nan);
  if (std::isinf(value)) return overflow;
  // Adding 2^52 of the type's steps leaves the rounded count of them in the low bits of the sum.
  const int own_exponent =
      static_cast<int>(std::bit_cast<uint64_t>(std::abs(value)) >> kDoubleMantissaBits) - kDoubleBias;
  const int exponent = std::max(own_exponent, 1 - format.bias);
  if (exponent > kLargestExponent) return overflow;
  const auto offset = static_cast<uint64_t>(exponent - format.mantissa_bits + kDoubleMantissaBits + kDoubleBias)
                      << kDoubleMantissaBits;
  const auto significand =
      static_cast<uint32_t>(std::bit_cast<uint64_t>(std::abs(value) + std::bit_cast<double>(offset)));
  const uint32_t magnitude = ((exponent + format.bias - 1) << format.mantissa_bits) + significand;
  if (magnitude > format.largest) return overflow;
  return magnitude == 0 && format.nan == format.sign ? 0 : sign | magnitude;
}

double largest_finite(DType float_type) {
  switch (float_type) {
    case DType::f64: return std::numeric_limits<double>::max();
    case DType::f32: return std::numeric_limits<float>::max();
    case DType::f8e8m0: return decode_small_float(float_type, 0xFE);
    default: return decode_small_float(float_type, format_of(float_type).largest);
  }
}

}  // namespace ortx
