#include "registry/ops/onnx/constants.h"

#include <algorithm>
#include <cmath>

#include "registry/ops/onnx/views.h"

namespace ortx {
namespace {

Tensor string_tensor(const Shape& shape, const Strings& values) {
  Tensor result(DType::string, shape);
  std::ranges::copy(values, result.strings().begin());
  return result;
}

struct Constant {
  static constexpr std::string_view kName = "Constant";
  Tensor value;

  static Constant bind(Attributes& attributes, int) {
    Tensors found;
    for (const char* name : {"value", "sparse_value"})
      if (const auto v = attributes.find<Tensor>(name)) found.push_back(*v);
    if (const auto v = attributes.find<double>("value_float")) found.push_back(Tensor::scalar(DType::f32, *v));
    if (const auto v = attributes.find<int64_t>("value_int")) found.push_back(Tensor::of(DType::i64, {}, Ints{*v}));
    if (const auto v = attributes.find<std::string>("value_string")) found.push_back(string_tensor({}, {*v}));
    if (const auto v = attributes.find<Doubles>("value_floats"))
      found.push_back(Tensor::of(DType::f32, {std::ssize(*v)}, *v));
    if (const auto v = attributes.find<Ints>("value_ints")) found.push_back(Tensor::ints(*v));
    if (const auto v = attributes.find<Strings>("value_strings")) found.push_back(string_tensor({std::ssize(*v)}, *v));
    if (found.size() != 1) throw ModelError("expected one attribute with a value, but found {}", found.size());
    return {found[0]};
  }
  Types types(const Types&) const { return {value.type()}; }
  Shapes shapes(const Inputs&) const { return {value.shape()}; }
  Tensors evaluate(const Inputs&) const { return {value}; }
  ValueIds decompose(Decomposer& graph) const { return {graph.constant(value)}; }
};

struct ShapeOf {
  static constexpr std::string_view kName = "Shape";
  int64_t start;
  int64_t end;

  static ShapeOf bind(Attributes& attributes, int) {
    return {attributes.get<int64_t>("start", 0), attributes.get<int64_t>("end", INT64_MAX)};
  }
  static Traits traits() { return {.reads_only_shapes = true}; }
  static Types types(const Types&) { return {DType::i64}; }
  std::optional<Shape> trace(const Inputs& inputs) const {
    const Shape& shape = inputs.shape(0);
    const int64_t rank = rank_of(shape);
    const auto place = [&](int64_t axis) {
      return shape.begin() + std::clamp<int64_t>(axis + (axis < 0 ? rank : 0), 0, rank);
    };
    return Shape(place(start), std::max(place(start), place(end)));
  }
  Tensors evaluate(const Inputs& inputs) const { return {Tensor::ints(*trace(inputs))}; }
  Shapes shapes(const Inputs& inputs) const { return {evaluate(inputs)[0].shape()}; }
  ValueIds decompose(Decomposer& graph) const { return {graph.constant(evaluate(graph.inputs())[0])}; }
  bool operator==(const ShapeOf&) const = default;
};

struct SizeOf {
  static constexpr std::string_view kName = "Size";

  static SizeOf bind(Attributes&, int) { return {}; }
  static Traits traits() { return {.reads_only_shapes = true}; }
  static Types types(const Types&) { return {DType::i64}; }
  static Shapes shapes(const Inputs&) { return {Shape{}}; }
  static std::optional<Shape> trace(const Inputs& inputs) { return Shape{inputs[0].size()}; }
  static Tensors evaluate(const Inputs& inputs) { return {Tensor::traced(DType::i64, {}, *trace(inputs))}; }
  static ValueIds decompose(Decomposer& graph) { return {graph.constant(evaluate(graph.inputs())[0])}; }
  bool operator==(const SizeOf&) const = default;
};

struct ConstantOfShape {
  static constexpr std::string_view kName = "ConstantOfShape";
  Tensor value;

  static ConstantOfShape bind(Attributes& attributes, int) {
    const auto value = attributes.get<Tensor>("value", Tensor::scalar(DType::f32, 0));
    if (value.size() != 1) throw ModelError("value must have one element, but is {}", describe(value));
    return {value.reshaped({})};
  }
  static Traits traits() { return {.shape_inputs = {0}}; }
  Types types(const Types&) const { return {value.type()}; }
  static Shapes shapes(const Inputs& inputs) { return {size_list(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const { return {graph.add("Expand", {graph.constant(value), graph.input(0)})}; }
};

struct EyeLike {
  static constexpr std::string_view kName = "EyeLike";
  std::optional<DType> type;
  int64_t diagonal;

  static EyeLike bind(Attributes& attributes, int) {
    const std::optional<int64_t> type = attributes.find<int64_t>("dtype");
    if (type && !kRealTypes.contains(dtype_from_onnx(*type)))
      throw ModelError("dtype must be a real type, but is {}", dtype_from_onnx(*type));
    return {type ? std::optional(dtype_from_onnx(*type)) : std::nullopt, attributes.get<int64_t>("k", 0)};
  }
  Types types(const Types& inputs) const { return {type.value_or(type_of(inputs, 0).element)}; }
  static Shapes shapes(const Inputs& inputs) {
    if (inputs[0].rank() != 2) throw ModelError("expected a matrix, but found {}", describe(inputs[0]));
    return {inputs.shape(0)};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Shape shape = shapes(graph.inputs())[0];
    if (element_count(shape) == 0) return {graph.constant(Tensor(type.value_or(graph.inputs()[0].type()), shape))};
    const ValueId rows = graph.reshape(graph.range(0, shape[0]), {shape[0], 1});
    const ValueId offsets = graph.add("Sub", {graph.range(0, shape[1]), rows});
    return {graph.cast(graph.add("Equal", {offsets, graph.ints({diagonal})}), type.value_or(graph.inputs()[0].type()))};
  }
};

}  // namespace

Range Range::bind(Attributes& attributes, int) {
  attributes.ignore("stash_type");  // Every element is start + i * delta, rounded once.
  return {};
}

Shapes Range::shapes(const Inputs& inputs) {
  if (inputs[2].item<double>() == 0) throw ModelError("delta is 0");
  if (is_float(inputs[0].type())) {
    const double count = std::ceil((inputs[1].item<double>() - inputs[0].item<double>()) / inputs[2].item<double>());
    if (!(count < 0x1p63)) throw ModelError("the range would have {} elements", count);
    return {{static_cast<int64_t>(std::max(count, 0.0))}};
  }
  if (inputs[0].size() == 1 && inputs[1].size() == 1 && (inputs[0].is_traced() || inputs[1].is_traced()) &&
      inputs[2].item<int64_t>() == 1)
    return {{larger(checked_add(inputs[1].sizes()[0], checked_multiply(inputs[0].sizes()[0], -1)), 0)}};
  const auto start = inputs[0].item<int64_t>();
  const auto limit = inputs[1].item<int64_t>();
  const auto delta = inputs[2].item<int64_t>();
  if (delta > 0 ? limit <= start : limit >= start) return {{0}};
  const uint64_t distance = static_cast<uint64_t>(std::max(start, limit)) - std::min(start, limit);
  const uint64_t count = (distance - 1) / (delta > 0 ? delta : -static_cast<uint64_t>(delta)) + 1;
  if (count > INT64_MAX) throw ModelError("the range would have {} elements", count);
  return {{static_cast<int64_t>(count)}};
}

void Range::reference(const Inputs& inputs, Outputs& outputs) {
  const auto fill = [&]<class T>(T start) {
    const T delta = inputs[2].item<T>();
    for (int64_t i = 0; i < outputs[0].size(); ++i) outputs[0].set<T>(i, start + static_cast<T>(i) * delta);
  };
  if (is_float(inputs[0].type())) return fill(inputs[0].item<double>());
  fill(inputs[0].item<uint64_t>());
}

ORTX_OP(Constant, "Constant", {1, 9, 11, 12, 13, 19, 21, 23, 24, 25});
ORTX_OP(ShapeOf, "Shape", {1, 13, 15, 19, 21, 23, 24, 25});
ORTX_OP(SizeOf, "Size", {1, 13, 19, 21, 23, 24, 25});
ORTX_OP(ConstantOfShape, "ConstantOfShape", {9, 20, 21, 23, 24, 25});
ORTX_OP(EyeLike, "EyeLike", {9, 22});
ORTX_OP(Range, "Range", {11, 27});

}  // namespace ortx
