#include "registry/ops/onnx/pointwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/support/parallel.h"
#include "registry/ops/onnx/cast.h"

namespace ortx {
namespace {

// x, y and z are an element of each input, and then the parameters.
template <class T>
using Form = T (*)(T x, T y, T z);

// Signed integers without a form of their own wrap around in the unsigned one; without that, they are real numbers.
struct Forms {
  Form<double> real = nullptr;
  Form<uint64_t> natural = nullptr;
  Form<int64_t> integer = nullptr;
};

#define FORM(T, ...) []([[maybe_unused]] T x, [[maybe_unused]] T y, [[maybe_unused]] T z) -> T { return __VA_ARGS__; }
#define REAL(...) \
  Forms { FORM(double, __VA_ARGS__) }
#define BITS(...) \
  Forms { nullptr, FORM(uint64_t, __VA_ARGS__) }
#define WRAPPING(...) \
  Forms { FORM(double, __VA_ARGS__), FORM(uint64_t, __VA_ARGS__) }
#define ORDERED(...) \
  Forms { FORM(double, __VA_ARGS__), FORM(uint64_t, __VA_ARGS__), FORM(int64_t, __VA_ARGS__) }

int64_t negated(int64_t x) { return static_cast<int64_t>(-static_cast<uint64_t>(x)); }

// ONNX leaves integer division by zero undefined. Here its quotient and its remainder are 0.
double quotient(double x, double y) { return x / y; }
uint64_t quotient(uint64_t x, uint64_t y) { return y == 0 ? 0 : x / y; }
int64_t quotient(int64_t x, int64_t y) { return y == 0 ? 0 : y == -1 ? negated(x) : x / y; }

double truncated_remainder(double x, double y) { return std::fmod(x, y); }
uint64_t truncated_remainder(uint64_t x, uint64_t y) { return y == 0 ? 0 : x % y; }
int64_t truncated_remainder(int64_t x, int64_t y) { return y == 0 || y == -1 ? 0 : x % y; }

template <class T>
bool is_negative(T x) {
  return std::less<T>()(x, 0);
}

template <class T>
T floored_remainder(T x, T y) {
  const T rest = truncated_remainder(x, y);
  if constexpr (std::floating_point<T>)
    if (rest == 0) return std::copysign(rest, y);
  return rest != 0 && is_negative(rest) != is_negative(y) ? rest + y : rest;
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  for (int bit = 63; bit >= 0; --bit) result *= result * ((exponent >> bit & 1) != 0 ? base : 1);
  return static_cast<int64_t>(result);
}

template <class T>
T clip(T x, T low, T high) {
  return std::min(std::max(x, low), high);  // In this order of arguments, both keep a NaN x.
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x)); }
double gelu_tanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

struct Parameter {
  std::string_view attribute;
  float fallback;
};

enum class Kind : uint8_t { plain, predicate, variadic };

struct Function {
  std::string_view name;
  std::vector<int> versions;  // Empty for one that no ONNX operator is named after.
  Forms forms;
  Kind kind = Kind::plain;
  std::vector<Parameter> parameters;
};

constexpr float kFloatMax = std::numeric_limits<float>::max();

// clang-format off
const std::vector<Function>& functions() {
  using enum Kind;
  static const std::vector<Function> table{
      {"Add", {1, 6, 7, 13, 14}, WRAPPING(x + y)},
      {"Sub", {1, 6, 7, 13, 14}, WRAPPING(x - y)},
      {"Mul", {1, 6, 7, 13, 14}, WRAPPING(x * y)},
      {"Div", {1, 6, 7, 13, 14}, ORDERED(quotient(x, y))},
      {"Mod", {10, 13, 28}, ORDERED(floored_remainder(x, y))},
      {"FMod", {}, ORDERED(truncated_remainder(x, y))},
      {"Pow", {1, 7, 12, 13, 15}, {FORM(double, std::pow(x, y)), nullptr, FORM(int64_t, integer_power(x, y))}},
      {"Neg", {1, 6, 13}, WRAPPING(-x)},
      {"Abs", {1, 6, 13}, {FORM(double, std::abs(x)), FORM(uint64_t, x), FORM(int64_t, x < 0 ? negated(x) : x)}},
      {"Sign", {9, 13}, REAL(x > 0 ? 1 : x < 0 ? -1 : x)},
      {"Sum", {1, 6, 8, 13}, WRAPPING(x + y), variadic},
      {"Mean", {1, 6, 8, 13}, REAL(x + y), variadic},
      {"Max", {1, 6, 8, 12, 13}, ORDERED(std::isnan(y) ? y : std::max(x, y)), variadic},
      {"Min", {1, 6, 8, 12, 13}, ORDERED(std::isnan(y) ? y : std::min(x, y)), variadic},
      {"Clip", {1, 6, 11, 12, 13}, ORDERED(clip(x, y, z))},
      {"ClipBetween", {}, REAL(clip(x, y, z)), plain, {{"min", -kFloatMax}, {"max", kFloatMax}}},
      {"Where", {9, 16}, WRAPPING(x != 0 ? y : z)},

      {"Ceil", {1, 6, 13}, REAL(std::ceil(x))},
      {"Floor", {1, 6, 13}, REAL(std::floor(x))},
      {"Round", {11, 22}, REAL(std::nearbyint(x))},
      {"Reciprocal", {1, 6, 13}, REAL(1 / x)},
      {"Sqrt", {1, 6, 13}, REAL(std::sqrt(x))},
      {"Exp", {1, 6, 13}, REAL(std::exp(x))},
      {"Log", {1, 6, 13}, REAL(std::log(x))},
      {"Expm1", {29}, REAL(std::expm1(x))},
      {"Log1p", {29}, REAL(std::log1p(x))},
      {"Erf", {9, 13}, REAL(std::erf(x))},
      {"Sin", {7, 22}, REAL(std::sin(x))},
      {"Cos", {7, 22}, REAL(std::cos(x))},
      {"Tan", {7, 22}, REAL(std::tan(x))},
      {"Asin", {7, 22}, REAL(std::asin(x))},
      {"Acos", {7, 22}, REAL(std::acos(x))},
      {"Atan", {7, 22}, REAL(std::atan(x))},
      {"Sinh", {9, 22}, REAL(std::sinh(x))},
      {"Cosh", {9, 22}, REAL(std::cosh(x))},
      {"Tanh", {1, 6, 13}, REAL(std::tanh(x))},
      {"Asinh", {9, 22}, REAL(std::asinh(x))},
      {"Acosh", {9, 22}, REAL(std::acosh(x))},
      {"Atanh", {9, 22}, REAL(std::atanh(x))},

      {"Relu", {1, 6, 13, 14}, ORDERED(is_negative(x) ? 0 : x)},
      {"PRelu", {1, 6, 7, 9, 16},
       {FORM(double, x < 0 ? x * y : x), FORM(uint64_t, x), FORM(int64_t, x < 0 ? static_cast<uint64_t>(x) * y : x)}},
      {"LeakyRelu", {1, 6, 16}, REAL(x < 0 ? x * y : x), plain, {{"alpha", 0.01F}}},
      {"ThresholdedRelu", {10, 22}, REAL(x > y ? x : 0), plain, {{"alpha", 1}}},
      {"Elu", {1, 6, 22}, REAL(x < 0 ? y * std::expm1(x) : x), plain, {{"alpha", 1}}},
      {"Celu", {12, 28}, REAL(x < 0 ? y * std::expm1(x / y) : x), plain, {{"alpha", 1}}},
      {"Selu", {1, 6, 22}, REAL(z * (x > 0 ? x : y * std::expm1(x))), plain,
       {{"alpha", 1.67326319F}, {"gamma", 1.05070102F}}},
      {"Gelu", {20}, REAL(x / 2 * std::erfc(-x / std::numbers::sqrt2))},
      {"GeluTanh", {}, REAL(gelu_tanh(x))},
      {"Sigmoid", {1, 6, 13}, REAL(sigmoid(x))},
      {"Swish", {24}, REAL(x * sigmoid(y * x)), plain, {{"alpha", 1}}},
      {"HardSigmoid", {1, 6, 22}, REAL(clip(y * x + z, 0.0, 1.0)), plain, {{"alpha", 0.2F}, {"beta", 0.5F}}},
      {"HardSwish", {14, 22}, REAL(x * clip(x / 6 + 0.5, 0.0, 1.0))},
      {"Softplus", {1, 22}, REAL(softplus(x))},
      {"Softsign", {1, 22}, REAL(x / (1 + std::abs(x)))},
      {"Mish", {18, 22}, REAL(x * std::tanh(softplus(x)))},
      {"Shrink", {9}, REAL(x < -y ? x + z : x > y ? x - z : 0), plain, {{"lambd", 0.5F}, {"bias", 0}}},

      {"Equal", {1, 7, 11, 13, 19}, WRAPPING(x == y), predicate},
      {"Less", {1, 7, 9, 13}, ORDERED(x < y), predicate},
      {"Greater", {1, 7, 9, 13}, ORDERED(x > y), predicate},
      {"LessOrEqual", {12, 16}, ORDERED(x <= y), predicate},
      {"GreaterOrEqual", {12, 16}, ORDERED(x >= y), predicate},
      {"IsNaN", {9, 13, 20}, REAL(std::isnan(x)), predicate},
      {"IsInf", {10, 20}, REAL(std::isinf(x) && (x < 0 ? y : z) != 0), predicate},
      {"Not", {1}, BITS(x == 0)},
      {"And", {1, 7}, BITS(x & y)},
      {"Or", {1, 7}, BITS(x | y)},
      {"Xor", {1, 7}, BITS(x ^ y)},
      {"BitwiseNot", {18}, BITS(~x)},
      {"BitwiseAnd", {18}, BITS(x & y)},
      {"BitwiseOr", {18}, BITS(x | y)},
      {"BitwiseXor", {18}, BITS(x ^ y)},
      {"BitShift", {11, 28}, {}},  // Always bound to one of the next two.
      {"ShiftLeft", {}, BITS(y < 64 ? x << y : 0)},
      {"ShiftRight", {},
       {nullptr, FORM(uint64_t, y < 64 ? x >> y : 0), FORM(int64_t, x >> std::min<uint64_t>(y, 63))}},

      {"Cast", {1, 6, 9, 13, 19, 21, 23, 24, 25, 28}, ORDERED(x)},
      {"SaturatingCast", {}, REAL(std::isinf(x) && z == 0 ? x : clip(x, -y, y))},
      {"CastToPowerOfTwo", {}, REAL(round_to_power_of_two(x, static_cast<RoundMode>(y), z != 0))},

      // See registry/ops/internal/quantized.h.
      {"Quantize", {}, {}},  // Its form depends on the type of the codes.
      {"Dequantize", {}, REAL((x - z) * y)},
      {"FlipSign", {}, BITS(x ^ 0x80)},  // Between int8 and uint8, which moves each code by 128.
      {"MulAdd", {}, REAL(x * y + z)},
  };
  return table;
}
// clang-format on

const Function& function_named(std::string_view name) {
  const auto found = std::ranges::find(functions(), name, &Function::name);
  ensure(found != functions().end(), "no element-wise function has this name");
  return *found;
}

Form<double> quantize_form(DType codes) {
  if (codes == DType::i8) return FORM(double, clip(std::nearbyint(x) + y, -128.0, 127.0));
  if (codes == DType::u8) return FORM(double, clip(std::nearbyint(x) + y, 0.0, 255.0));
  if (codes == DType::f8e4m3fn) return FORM(double, clip(x + y, -448.0, 448.0));
  return FORM(double, clip(x + y, -57344.0, 57344.0));
}

bool may_omit_inputs(std::string_view function) {
  return function == "Clip" || function == "Quantize" || function == "Dequantize";
}

// What stands for an omitted second or third input: no bound, no scale, or no zero point.
template <class T>
T omitted_input(std::string_view function, size_t i) {
  using Limits = std::numeric_limits<T>;
  if (function == "Quantize") return static_cast<T>(-0.0);  // Adding it keeps the sign of a zero.
  if (function == "Dequantize") return i == 1 ? 1 : 0;
  if (i == 1) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return Limits::has_infinity ? Limits::infinity() : Limits::max();
}

std::string_view chosen_function(std::string_view name, Attributes& attributes, int version) {
  if (name == "Gelu") return attributes.choice<int>("approximate", {"none", "tanh"}) == 0 ? "Gelu" : "GeluTanh";
  if (name == "Mod") return attributes.flag("fmod") ? "FMod" : "Mod";
  if (name == "BitShift")
    return attributes.choice<int>("direction", {"LEFT", "RIGHT"}) == 0 ? "ShiftLeft" : "ShiftRight";
  return name == "Clip" && version < 11 ? "ClipBetween" : name;
}

// One of a function's arguments, read as if it had the output's shape.
template <class T>
class Operand {
 public:
  explicit Operand(T constant) : constant_(constant) {}
  Operand(const Tensor& tensor, const Shape& shape)
      : tensor_(&tensor), layout_(Layout::dense(tensor.shape()).broadcast(shape)) {
    merge_axes({&layout_, 1});
    if (layout_.rank() == 0) layout_ = Layout::dense({1});
  }

  void read(int64_t first, std::span<T> values) const {
    if (!tensor_) return void(std::ranges::fill(values, constant_));
    const int64_t run = layout_.shape.back();
    while (!values.empty()) {
      const std::span<T> piece = values.first(std::min(std::ssize(values), run - first % run));
      if (layout_.strides.back() == 0)
        std::ranges::fill(piece, tensor_->at<T>(layout_.offset_of(first)));
      else
        tensor_->read(layout_.offset_of(first), piece);
      first += std::ssize(piece);
      values = values.subspan(piece.size());
    }
  }

 private:
  const Tensor* tensor_ = nullptr;
  Layout layout_;
  T constant_ = 0;
};

template <class T>
void map_elements(const Pointwise& op, Form<T> form, const Inputs& inputs, Tensor& output) {
  constexpr int64_t kBlock = 1024;
  const bool folds = function_named(op.function).kind == Kind::variadic;
  const T divisor = op.function == "Mean" ? static_cast<T>(inputs.size()) : 1;

  std::vector<Operand<T>> operands;
  for (size_t i = 0; i < inputs.size(); ++i)
    operands.push_back(inputs.has(i) ? Operand<T>(inputs[i], output.shape())
                                     : Operand<T>(omitted_input<T>(op.function, i)));
  for (const double parameter : op.parameters) operands.emplace_back(static_cast<T>(parameter));
  while (!folds && operands.size() < 3) operands.emplace_back(omitted_input<T>(op.function, operands.size()));

  parallel_for(output.size(), 64 * kBlock, [&](int64_t begin, int64_t end) {
    std::array<std::array<T, kBlock>, 3> blocks;  // NOLINT(*-member-init): each element is read in before its use.
    auto& [x, y, z] = blocks;
    for (int64_t first = begin; first < end; first += kBlock) {
      const auto count = static_cast<size_t>(std::min(kBlock, end - first));
      operands[0].read(first, {x.data(), count});
      for (size_t next = 1; next < (folds ? operands.size() : 2); ++next) {
        operands[next].read(first, {y.data(), count});
        if (!folds) operands[2].read(first, {z.data(), count});
        for (size_t i = 0; i < count; ++i) x[i] = form(x[i], y[i], folds ? 0 : z[i]);
      }
      for (size_t i = 0; i < count && divisor != 1; ++i) x[i] /= divisor;
      output.write<T>(first, {x.data(), count});
    }
  });
}

// Where and Equal on strings and complex numbers, which have no wide form.
void map_opaque_elements(const Pointwise& op, const Inputs& inputs, Tensor& output) {
  std::vector<Layout> layouts;
  for (const Tensor& input : inputs.all()) layouts.push_back(Layout::dense(input.shape()).broadcast(output.shape()));
  for (int64_t i = 0; i < output.size(); ++i) {
    if (op.function == "Where") {
      const size_t chosen = inputs[0].at<int64_t>(layouts[0].offset_of(i)) != 0 ? 1 : 2;
      copy_elements(inputs[chosen], layouts[chosen].offset_of(i), output, i);
    } else {
      const bool equal = inputs[0].strings()[layouts[0].offset_of(i)] == inputs[1].strings()[layouts[1].offset_of(i)];
      output.set<int64_t>(i, equal ? 1 : 0);
    }
  }
}

// Before version 7, the second input lines up with the first one's axes from `axis` on, rather than with its last.
struct AlignedPointwise {
  Pointwise op;
  int64_t axis;

  std::string_view name() const { return op.name(); }
  Types types(const Types& inputs) const { return op.types(inputs); }

  ValueIds decompose(Decomposer& graph) const {
    const Shape first = graph.inputs().shape(0);
    Shape second = graph.inputs().shape(1);
    if (second.size() < first.size() && element_count(second) != 1) {
      const int64_t following = rank_of(first) - normalize_axis(axis, rank_of(first)) - rank_of(second);
      if (following < 0)
        throw ModelError("{} does not fit {} from axis {} on", describe(second), describe(first), axis);
      second.insert(second.end(), following, 1);
    }
    return {graph.add(make_op(op), {graph.input(0), graph.reshape(graph.input(1), second)})};
  }
};

OpPtr bind_pointwise(std::string_view name, Attributes& attributes, int version) {
  const Pointwise op = Pointwise::bind(name, attributes, version);
  if (version >= 7) return make_op(op);
  const bool broadcasts = attributes.flag("broadcast");
  const std::optional<int64_t> axis = attributes.find<int64_t>("axis");
  if (name == "PRelu") return make_op(AlignedPointwise{op, 1});  // A slope for each channel.
  return broadcasts && axis ? make_op(AlignedPointwise{op, *axis}) : make_op(op);
}

bool register_functions() {
  for (const Function& function : functions())
    if (!function.versions.empty())
      operator_table().add({.name = function.name,
                            .versions = function.versions,
                            .kind = &typeid(Pointwise),
                            .rules = detail::Bound<Pointwise>::with_rules({}),
                            .bind = bind_pointwise});
  return true;
}
ORTX_AT_START(register_functions());

}  // namespace

Pointwise Pointwise::bind(std::string_view name, Attributes& attributes, int version) {
  if (name == "Cast") return bind_cast(attributes, version);
  if (version == 1) attributes.ignore("consumed_inputs");
  const Function& function = function_named(chosen_function(name, attributes, version));
  Pointwise op{.function = function.name};
  for (const Parameter& parameter : function.parameters)
    op.parameters.push_back(attributes.get<double>(parameter.attribute, parameter.fallback));
  if (name == "Selu" && version == 1)
    op.parameters = {attributes.get<double>("alpha", 1.6732F), attributes.get<double>("gamma", 1.0507F)};
  if (name == "IsInf")
    for (const char* sign : {"detect_negative", "detect_positive"})
      op.parameters.push_back(attributes.flag(sign, true) ? 1 : 0);
  return op;
}

Types Pointwise::types(const Types& inputs) const {
  const Type first = type_of(inputs, 0);
  for (size_t i = 1; i < inputs.size() && !may_omit_inputs(function); ++i) type_of(inputs, i);
  if (to != DType::undefined) return {to};
  if (function_named(function).kind == Kind::predicate) return {DType::boolean};
  return {function == "Where" ? type_of(inputs, 1) : first};
}

Shapes Pointwise::shapes(const Inputs& inputs) const {
  Shape shape = inputs.shape(0);
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!inputs.has(i)) continue;
    if (function == "Clip" && inputs[i].size() != 1)
      throw ModelError("a bound must be a single value, but is {}", describe(inputs[i]));
    shape = broadcast_shapes(shape, inputs.shape(i));
  }
  if (function == "PRelu" && element_count(shape) != inputs[0].size())
    throw ModelError("cannot broadcast the slope {} to {}", describe(inputs.shape(1)), describe(inputs.shape(0)));
  return {shape};
}

void Pointwise::reference(const Inputs& inputs, Outputs& outputs) const {
  Tensor& output = outputs[0];
  if (output.size() == 0) return;
  const bool follows_second = function == "Where" || (function == "Pow" && is_float(inputs[1].type()));
  const DType type = inputs[follows_second ? 1 : 0].type();
  if (to == DType::string) {
    output = format_elements(inputs[0]);
    return;
  }
  if (to != DType::undefined && type == DType::string)
    return reference(Tensors{parse_elements(inputs[0], to)}, outputs);
  if (!kRealTypes.contains(type)) {
    if (function != "Where" && (function != "Equal" || type != DType::string))
      throw ModelError("expected real numbers, but found {}", type);
    return map_opaque_elements(*this, inputs, output);
  }
  if (function == "Quantize") return map_elements(*this, quantize_form(to), inputs, output);
  const Forms& forms = function_named(function).forms;
  if (is_signed_integer(type) && forms.integer) return map_elements(*this, forms.integer, inputs, output);
  if (!is_float(type) && forms.natural) return map_elements(*this, forms.natural, inputs, output);
  if (!forms.real) throw ModelError("expected integers or booleans, but found {}", type);
  map_elements(*this, forms.real, inputs, output);
}

}  // namespace ortx
