#include "registry/ops/onnx/cast.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

#include "engine/values/small_float.h"

namespace ortx {
namespace {

struct CastRules {
  bool saturate = true;
  bool saturates_all_infinities = true;  // Before version 24, they become NaN in the types without negative zero.
  RoundMode round_mode = RoundMode::up;

  static CastRules bind(Attributes& attributes, int version) {
    return {attributes.flag("saturate", true), version >= 24,
            attributes.choice<RoundMode>("round_mode", {"up", "down", "nearest"})};
  }

  Pointwise cast_to(DType to) const {
    if (!kRealTypes.contains(to) && to != DType::string) throw ModelError("cannot cast to {}", to);
    if (to == DType::f8e8m0) return {"CastToPowerOfTwo", {static_cast<double>(round_mode), saturate ? 1.0 : 0.0}, to};
    if (!saturate || !is_float(to) || bits_of(to) != 8) return {"Cast", {}, to};
    const bool clamps_infinity = saturates_all_infinities || to == DType::f8e4m3fn || to == DType::f8e5m2;
    return {"SaturatingCast", {largest_finite(to), clamps_infinity ? 1.0 : 0.0}, to};
  }
};

struct CastLike {
  static constexpr std::string_view kName = "CastLike";
  CastRules rules;

  static CastLike bind(Attributes& attributes, int version) { return {CastRules::bind(attributes, version)}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 1)}; }
  static Shapes shapes(const Inputs& inputs) { return {inputs.shape(0)}; }
  ValueIds decompose(Decomposer& graph) const {
    return {graph.add(make_op(rules.cast_to(graph.inputs()[1].type())), {graph.input(0)})};
  }
};

// Version 1 spells the type as TensorProto does: "FLOAT".
DType dtype_named(const std::string& name) {
  for (const DTypeInfo& type : all_dtypes())
    if (std::ranges::equal(name, type.onnx_name, [](char a, char b) { return a == std::toupper(b); })) return type.type;
  throw ModelError("{:?} is not an ONNX element type", name);
}

// The shortest plain decimal that reads back as the same number.
template <class Real>
std::string format_real(Real x) {
  if (std::isnan(x)) return "NaN";
  if (std::isinf(x)) return x < 0 ? "-INF" : "INF";
  std::array<char, 400> text{};  // A double has at most 309 digits before its point, or 324 after it.
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), x, std::chars_format::fixed).ptr};
}

template <class Integer>
bool parse_integer(std::string_view text, Tensor& numbers, int64_t index) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  numbers.set(index, value);
  return error == std::errc{} && end == text.end();
}

double parse_real(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || end != text.c_str() + text.size())
    throw ModelError("expected a number, but found {:?}", text.substr(0, 64));
  return value;
}

}  // namespace

Pointwise bind_cast(Attributes& attributes, int version) {
  const DType to = version < 6 ? dtype_named(attributes.require<std::string>("to"))
                               : dtype_from_onnx(attributes.require<int64_t>("to"));
  return CastRules::bind(attributes, version).cast_to(to);
}

double round_to_power_of_two(double x, RoundMode mode, bool saturate) {
  constexpr double kLeast = 0x1p-127;
  constexpr double kMost = 0x1p127;
  const double size = saturate ? std::clamp(std::abs(x), kLeast, kMost) : std::abs(x);
  if (!(size >= kLeast && size <= kMost)) return std::numeric_limits<double>::quiet_NaN();
  const double below = std::exp2(std::logb(size));
  const bool rises = mode == RoundMode::up ? size > below : mode == RoundMode::nearest && size >= 1.5 * below;
  return rises ? 2 * below : below;
}

Tensor format_elements(const Tensor& numbers) {
  const DType type = numbers.type();
  if (type == DType::string) return numbers;
  Tensor result(DType::string, numbers.shape());
  for (int64_t i = 0; i < numbers.size(); ++i)
    result.strings()[i] = type == DType::f64   ? format_real(numbers.at<double>(i))
                          : is_float(type)     ? format_real(static_cast<float>(numbers.at<double>(i)))
                          : type == DType::u64 ? std::to_string(numbers.at<uint64_t>(i))
                                               : std::to_string(numbers.at<int64_t>(i));
  return result;
}

Tensor parse_elements(const Tensor& strings, DType to) {
  Tensor numbers(to == DType::u64 ? to : is_integer(to) ? DType::i64 : DType::f64, strings.shape());
  for (int64_t i = 0; i < strings.size(); ++i) {
    const std::string& text = strings.strings()[i];
    if (is_integer(to) && (parse_integer<int64_t>(text, numbers, i) || parse_integer<uint64_t>(text, numbers, i)))
      continue;
    numbers.set(i, parse_real(text));
  }
  return numbers;
}

Types BitCast::types(const Types& inputs) const {
  const DType from = type_of(inputs, 0).element;
  if (from == DType::string || to == DType::string || bits_of(from) != bits_of(to))
    throw ModelError("cannot reinterpret {} as {}: both must be numbers of one width", from, to);
  return {to};
}

ORTX_OP(CastLike, "CastLike", {15, 19, 21, 23, 24, 25});
ORTX_OP(BitCast, "BitCast", {26});

}  // namespace ortx
