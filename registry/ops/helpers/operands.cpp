#include "registry/ops/helpers/operands.h"

#include <algorithm>

namespace ortx {
namespace {

std::string spell(DTypeSet types) {
  std::vector<DType> members;
  for (const DTypeInfo& candidate : all_dtypes())
    if (types.contains(candidate.type)) members.push_back(candidate.type);
  return fmt::format("{}", fmt::join(members, " or "));
}

}  // namespace

void check_types(const Types& inputs, std::initializer_list<DTypeSet> allowed) {
  if (inputs.size() > allowed.size())
    throw ModelError("there are {} inputs, but may be at most {}", inputs.size(), allowed.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i] != Type{} && !(inputs[i].is_tensor() && allowed.begin()[i].contains(inputs[i].element)))
      throw ModelError("input {} is {}, but must be {}", i, inputs[i], spell(allowed.begin()[i]));
}

DTypeSet leading_float(const Types& inputs) {
  check_types({type_of(inputs, 0)}, {kFloatTypes});
  return {inputs[0].element};
}

Shape require_shape(const Inputs& inputs, size_t i, std::string_view name, const Shape& expected) {
  if (!inputs.has(i)) throw ModelError("input {} ({}) is missing", i, name);
  const Shape& shape = inputs.shape(i);
  const auto matches = [](Size size, Size wanted) { return wanted == kAnySize || size == wanted; };
  if (std::ranges::equal(shape, expected, matches)) return shape;
  Strings sizes;
  for (const int64_t size : expected) sizes.push_back(size == kAnySize ? "?" : std::to_string(size));
  throw ModelError("{} has shape {}, but must have [{}]", name, describe(shape), fmt::join(sizes, ","));
}

void check_optional_shape(const Inputs& inputs, size_t i, std::string_view name, const Shape& expected) {
  if (inputs.has(i)) require_shape(inputs, i, name, expected);
}

Size size_item(const Tensor& integer) {
  return integer.is_traced() && integer.size() == 1 ? integer.sizes()[0] : Size(integer.item<int64_t>());
}

Size require_at_least(Size lowest, Size value, std::string_view name) {
  if (value < lowest) throw ModelError("{} is {}, but must be at least {}", name, value, lowest);
  return value;
}

Size divide_evenly(Size value, int64_t parts, std::string_view name) {
  if (parts < 1 || value % parts != 0) throw ModelError("{} is {}, but must be a multiple of {}", name, value, parts);
  return value / parts;
}

DType type_attribute(Attributes& attributes, std::string_view name, DTypeSet allowed) {
  const auto number = attributes.get<int64_t>(name, 0);
  if (number == 0) return DType::undefined;
  const DType type = dtype_from_onnx(number);
  if (allowed.contains(type)) return type;
  throw ModelError("attribute \"{}\" is {}, but must be {}", name, type, spell(allowed));
}

ValueId required_input(const Decomposer& graph, size_t i) {
  if (!graph.inputs().has(i)) throw ModelError("required input {} is missing", i);
  return graph.input(i);
}

ValueId widened(Decomposer& graph, ValueId x) { return is_half(graph.type(x)) ? graph.cast(x, DType::f32) : x; }

ValueId with_scalar(Decomposer& graph, std::string_view op, ValueId x, double value) {
  return graph.add(op, {x, graph.scalar(graph.type(x), value)});
}

ValueId with_optional(Decomposer& graph, std::string_view op, ValueId x, ValueId y) {
  return y == kNoValue ? x : graph.add(op, {x, graph.cast(y, graph.type(x))});
}

ValueId counting(Decomposer& graph, const Shape& shape, int64_t step) {
  const ValueId numbers = graph.reshape(graph.range(0, element_count(shape)), shape);
  return step == 1 ? numbers : graph.add("Mul", {numbers, graph.integer(step)});
}

ValueId zeros(Decomposer& graph, DType type, const Shape& shape) {
  if (shape.is_fixed()) return graph.constant(Tensor(type, shape));
  return graph.add("Expand", {graph.constant(Tensor(type, {})), graph.ints(shape)});
}

}  // namespace ortx
