// The experimental operators that ONNX withdrew in its release 1.5. Old models have them, and ONNX Runtime runs them.
#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

Types float_result(const Types& inputs) {
  check_types(inputs, {leading_float(inputs)});
  return {inputs[0]};
}

// Affine, Scale, ScaledTanh and ParametricSoftplus.
struct ScaledFunction {
  std::string_view name;
  double alpha;
  double beta;

  static ScaledFunction bind(std::string_view name, Attributes& attributes, int) {
    if (name == "Scale") return {name, attributes.get<double>("scale", 1), 0};
    if (name == "Affine") return {name, attributes.get<double>("alpha", 1), attributes.get<double>("beta", 0)};
    return {name, attributes.require<double>("alpha"), attributes.require<double>("beta")};
  }
  static Types types(const Types& inputs) { return float_result(inputs); }
  ValueIds decompose(Decomposer& graph) const {
    ValueId y = widened(graph, graph.input(0));
    if (name == "ScaledTanh" || name == "ParametricSoftplus")
      y = graph.add(name == "ScaledTanh" ? "Tanh" : "Softplus", {with_scalar(graph, "Mul", y, beta)});
    y = with_scalar(graph, "Mul", y, alpha);
    if (name == "Affine") y = with_scalar(graph, "Add", y, beta);
    return {graph.cast(y, graph.type(graph.input(0)))};
  }
};

struct ImageScaler {
  static constexpr std::string_view kName = "ImageScaler";
  double scale;
  Doubles bias;  // For each channel.

  static ImageScaler bind(Attributes& attributes, int) {
    return {attributes.get<double>("scale", 1), attributes.get<Doubles>("bias", {})};
  }
  static Types types(const Types& inputs) { return float_result(inputs); }
  ValueIds decompose(Decomposer& graph) const {
    require_shape(graph.inputs(), 0, "the input",
                  {kAnySize, bias.empty() ? kAnySize : std::ssize(bias), kAnySize, kAnySize});
    ValueId y = with_scalar(graph, "Mul", widened(graph, graph.input(0)), scale);
    if (!bias.empty())
      y = graph.add("Add", {y, graph.constant(Tensor::of(graph.type(y), {std::ssize(bias), 1, 1}, bias))});
    return {graph.cast(y, graph.type(graph.input(0)))};
  }
};

struct Crop {
  static constexpr std::string_view kName = "Crop";
  Ints border;  // Left, top, right and bottom.
  Ints sizes;   // Height and width, which overrule the last two.

  static Crop bind(Attributes& attributes, int) {
    Crop op{attributes.require<Ints>("border"), attributes.get<Ints>("scale", {})};
    if (op.border.size() != 4 || (!op.sizes.empty() && op.sizes.size() != 2))
      throw ModelError("border must have 4 entries, and scale 2");
    return op;
  }
  static Types types(const Types& inputs) { return float_result(inputs); }
  ValueIds decompose(Decomposer& graph) const {
    const Shape shape = require_shape(graph.inputs(), 0, "the input", Shape(4, kAnySize));
    ValueId y = graph.input(0);
    for (const int64_t axis : {2, 3}) {
      const int64_t length = shape[axis];
      const int64_t start = require_at_least(0, border[3 - axis], "a border");
      const int64_t end = sizes.empty() ? length - int64_t{require_at_least(0, border[5 - axis], "a border")}
                                        : checked_add(start, sizes[axis - 2]);
      if (end < start || end > length)
        throw ModelError("cannot crop axis {} of {} to [{}, {})", axis, describe(shape), start, end);
      y = graph.slice(y, axis, start, end);
    }
    return {y};
  }
};

// What became version 10 of Slice.
struct DynamicSlice {
  static constexpr std::string_view kName = "DynamicSlice";

  static DynamicSlice bind(Attributes&, int) { return {}; }
  static Traits traits() { return {.shape_inputs = {1, 2, 3}}; }
  static Types types(const Types& inputs) {
    const DTypeSet indices{DType::i32, DType::i64};
    check_types(inputs, {kAllTypes, indices, indices, indices});
    return {type_of(inputs, 0)};
  }
  static ValueIds decompose(Decomposer& graph) {
    return {graph.add("Slice", {graph.input(0), required_input(graph, 1), required_input(graph, 2), graph.input(3)})};
  }
};

}  // namespace

ORTX_OP(ScaledFunction, "Affine", {1});
ORTX_OP(ScaledFunction, "Scale", {1});
ORTX_OP(ScaledFunction, "ScaledTanh", {1});
ORTX_OP(ScaledFunction, "ParametricSoftplus", {1});
ORTX_OP(ImageScaler, "ImageScaler", {1});
ORTX_OP(Crop, "Crop", {1});
ORTX_OP(DynamicSlice, "DynamicSlice", {1});

}  // namespace ortx
