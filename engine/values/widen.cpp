// Tensor::read and Tensor::write: between each element type and the wide forms.
#include <cmath>
#include <cstring>
#include <limits>

#include "engine/support/error.h"
#include "engine/values/packing.h"
#include "engine/values/small_float.h"
#include "engine/values/tensor.h"

namespace ortx {
namespace {

template <class To, class From>
To convert(From value) {
  if constexpr (std::floating_point<From> && std::integral<To>) {
    using Widest = std::conditional_t<std::same_as<To, uint64_t>, uint64_t, int64_t>;
    using Limits = std::numeric_limits<Widest>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    if (value <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    return static_cast<To>(static_cast<Widest>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Calls visit(T{}) if C++ has a type for `type`.
template <class Visit>
bool visit_native(DType type, const Visit& visit) {
  switch (type) {
    case DType::f32: visit(float{}); break;
    case DType::f64: visit(double{}); break;
    case DType::i8: visit(int8_t{}); break;
    case DType::i16: visit(int16_t{}); break;
    case DType::i32: visit(int32_t{}); break;
    case DType::i64: visit(int64_t{}); break;
    case DType::u8: visit(uint8_t{}); break;
    case DType::u16: visit(uint16_t{}); break;
    case DType::u32: visit(uint32_t{}); break;
    case DType::u64: visit(uint64_t{}); break;
    default: return false;
  }
  return true;
}

// A 6-bit code may lie across two bytes.
uint32_t load_code(const std::byte* bytes, int64_t index, int bits) {
  const auto shift = static_cast<int>(index * bits % 8);
  uint32_t word = 0;
  std::memcpy(&word, bytes + index * bits / 8, shift + bits > 8 ? 2 : 1);
  return word >> shift & ((1U << bits) - 1);
}

void store_code(std::byte* bytes, int64_t index, int bits, uint32_t code) {
  std::byte* place = bytes + index * bits / 8;
  const auto shift = static_cast<int>(index * bits % 8);
  const uint32_t mask = ((1U << bits) - 1) << shift;
  const size_t width = shift + bits > 8 ? 2 : 1;
  uint32_t word = 0;
  std::memcpy(&word, place, width);
  word = (word & ~mask) | (code << shift & mask);
  std::memcpy(place, &word, width);
}

double decode(DType type, uint32_t code) {
  if (is_float(type)) return decode_small_float(type, code);
  if (type == DType::boolean) return code != 0 ? 1 : 0;
  const int bits = bits_of(type);
  const bool negative = is_signed_integer(type) && code >> (bits - 1) != 0;
  return static_cast<int>(code) - (negative ? 1 << bits : 0);
}

template <class T>
uint32_t encode(DType type, T value) {
  if (is_float(type)) return encode_small_float(type, static_cast<double>(value));
  if (type == DType::boolean) return value != 0 ? 1 : 0;
  return convert<uint32_t>(value);
}

// The value of each code of float16 or bfloat16. A decoder's weights are read in these types, billions at a time.
template <DType Type>
const float* half_values() {
  static const std::vector<float> values = [] {
    std::vector<float> all(1 << 16);
    for (uint32_t code = 0; code < all.size(); ++code) all[code] = static_cast<float>(decode_small_float(Type, code));
    return all;
  }();
  return values.data();
}

void check_access(const Tensor& tensor, int64_t first, int64_t count) {
  ensure(tensor.on_host(), "the tensor's elements are not on the host");
  ensure(first >= 0 && first + count <= tensor.size(), "an access leaves its tensor");
  if (!kRealTypes.contains(tensor.type())) throw ModelError("expected real numbers, but found {}", describe(tensor));
}

}  // namespace

Tensor pack_codes(DType type, const Shape& shape, const std::byte* codes) {
  Tensor tensor(type, shape);
  const int bits = bits_of(type);
  for (int64_t i = 0, count = tensor.size(); i < count; ++i)
    store_code(tensor.bytes(), i, bits, std::to_integer<uint32_t>(codes[i]));
  return tensor;
}

template <Wide T>
void Tensor::read(int64_t first, std::span<T> values) const {
  const int64_t count = std::ssize(values);
  if (count == 0) return;
  if (is_traced()) return pinned().read(first, values);
  check_access(*this, first, count);
  const std::byte* source = bytes();
  const auto read_native = [&]<class Native>(Native element) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(&element, source + (first + i) * sizeof element, sizeof element);
      values[i] = convert<T>(element);
    }
  };
  if (visit_native(type_, read_native)) return;
  if (is_half(type_)) {
    const float* table = type_ == DType::f16 ? half_values<DType::f16>() : half_values<DType::bf16>();
    for (int64_t i = 0; i < count; ++i) {
      uint16_t code = 0;
      std::memcpy(&code, source + (first + i) * sizeof code, sizeof code);
      values[i] = convert<T>(static_cast<double>(table[code]));
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    values[i] = convert<T>(decode(type_, load_code(source, first + i, bits_of(type_))));
}

template <Wide T>
void Tensor::write(int64_t first, std::span<const T> values) {
  const int64_t count = std::ssize(values);
  if (count == 0) return;
  check_access(*this, first, count);
  std::byte* target = bytes();
  const auto write_native = [&]<class Native>(Native element) {
    for (int64_t i = 0; i < count; ++i) {
      element = convert<Native>(values[i]);
      std::memcpy(target + (first + i) * sizeof element, &element, sizeof element);
    }
  };
  if (visit_native(type_, write_native)) return;
  if (is_half(type_)) {
    for (int64_t i = 0; i < count; ++i) {
      const auto code = static_cast<uint16_t>(encode_small_float(type_, static_cast<double>(values[i])));
      std::memcpy(target + (first + i) * sizeof code, &code, sizeof code);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) store_code(target, first + i, bits_of(type_), encode(type_, values[i]));
}

template void Tensor::read(int64_t, std::span<double>) const;
template void Tensor::read(int64_t, std::span<int64_t>) const;
template void Tensor::read(int64_t, std::span<uint64_t>) const;
template void Tensor::write(int64_t, std::span<const double>);
template void Tensor::write(int64_t, std::span<const int64_t>);
template void Tensor::write(int64_t, std::span<const uint64_t>);

}  // namespace ortx
