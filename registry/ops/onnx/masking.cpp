// Decompositions that make a mask or select by one: NonZero, Compress, OneHot and Dropout.
#include <utility>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/cumulative.h"

namespace ortx {
namespace {

struct NonZero {
  static constexpr std::string_view kName = "NonZero";

  static NonZero bind(Attributes&, int) { return {}; }
  static Traits traits() { return {.sized_by_data = true}; }
  static Types types(const Types&) { return {DType::i64}; }
  static ValueIds decompose(Decomposer& graph) {
    const Tensor& x = graph.inputs()[0];
    if (x.size() == 0) return {graph.constant(Tensor(DType::i64, {x.rank(), 0}))};
    const ValueId counts = graph.add(make_op(CountNonZero{}), {graph.input(0)});
    return {graph.add(make_op(LocateNonZero{x.shape()}), {counts, graph.slice(counts, 0, -1, x.size())})};
  }
  bool operator==(const NonZero&) const = default;
};

struct Compress {
  static constexpr std::string_view kName = "Compress";
  std::optional<int64_t> axis;

  static Compress bind(Attributes& attributes, int) { return {attributes.find<int64_t>("axis")}; }
  static Traits traits() { return {.sized_by_data = true}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    require_shape(graph.inputs(), 1, "condition", {kAnySize});
    const ValueId data = axis ? graph.input(0) : graph.reshape(graph.input(0), {-1});
    const ValueId chosen = graph.reshape(graph.add("NonZero", {graph.input(1)}), {-1});
    return {graph.add("Gather", {data, chosen}, {{"axis", axis.value_or(0)}})};
  }
};

struct OneHot {
  static constexpr std::string_view kName = "OneHot";
  int64_t axis;
  bool counts_from_end;  // Before version 11, a negative index is out of range.

  static OneHot bind(Attributes& attributes, int version) {
    return {attributes.get<int64_t>("axis", -1), version >= 11};
  }
  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 2)}; }
  Shapes shapes(const Inputs& inputs) const {
    require_shape(inputs, 2, "values", {2});
    Shape shape = inputs.shape(0);
    const int64_t depth = require_at_least(0, inputs[1].item<int64_t>(), "depth");
    shape.insert(shape.begin() + normalize_axis(axis, rank_of(shape) + 1), depth);
    return {shape};
  }
  ValueIds decompose(Decomposer& graph) const {
    Shape shape = shapes(graph.inputs())[0];
    if (element_count(shape) == 0) return {graph.constant(Tensor(graph.type(graph.input(2)), shape))};
    const int64_t along = normalize_axis(axis, rank_of(shape));
    const int64_t depth = std::exchange(shape[along], 1);
    Shape column(shape.size(), 1);
    column[along] = depth;
    const ValueId indices = graph.reshape(graph.cast(graph.input(0), DType::i64), shape);
    const auto matches_from = [&](int64_t first) {
      const ValueId classes = graph.add("Range", {graph.ints({first}), graph.ints({first + depth}), graph.ints({1})});
      return graph.add("Equal", {indices, graph.reshape(classes, column)});
    };
    const ValueId hot = counts_from_end ? graph.add("Or", {matches_from(0), matches_from(-depth)}) : matches_from(0);
    return {graph.add("Where", {hot, graph.slice(graph.input(2), 0, 1, 2), graph.slice(graph.input(2), 0, 0, 1)})};
  }
};

struct Dropout {
  static constexpr std::string_view kName = "Dropout";
  double ratio;       // Unless an input gives it.
  bool trains;        // Likewise.
  bool boolean_mask;  // Before version 10, the mask has the data's type.
  OpPtr uniform;      // Null if the node can never train.

  static Dropout bind(Attributes& attributes, int version) {
    if (version == 1) attributes.ignore("consumed_inputs");
    Dropout op{attributes.get<double>("ratio", 0.5), version < 7 && !attributes.flag("is_test"), version >= 10};
    std::vector<Attribute> generator{{"dtype", static_cast<int64_t>(DType::f32)}};
    if (const auto seed = attributes.find<int64_t>("seed")) generator.push_back({"seed", static_cast<double>(*seed)});
    if (op.trains || attributes.input_count() > 2) op.uniform = bind_newest("RandomUniformLike", generator);
    return op;
  }
  Traits traits() const { return uniform ? Traits{.shape_inputs = {1, 2}, .random = true} : Traits{}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0), boolean_mask ? DType::boolean : inputs[0]}; }
  static Shapes shapes(const Inputs& inputs) { return {inputs.shape(0), inputs.shape(0)}; }

  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const ValueId x = graph.input(0);
    const DType mask_type = boolean_mask ? DType::boolean : inputs[0].type();
    if (!(inputs.has(2) ? inputs[2].item<int64_t>() != 0 : trains))
      return {x, graph.add("Expand", {graph.scalar(mask_type, 1), graph.ints(inputs.shape(0))})};

    const double dropped = inputs.has(1) ? inputs[1].item<double>() : ratio;
    if (!(dropped >= 0 && dropped < 1)) throw ModelError("ratio must be in [0, 1), but is {}", dropped);
    const ValueId kept = with_scalar(graph, "GreaterOrEqual", graph.add(uniform, {x}), dropped);
    const DType wide = inputs[0].type() == DType::f64 ? DType::f64 : DType::f32;
    const ValueId factor = with_scalar(graph, "Mul", graph.cast(kept, wide), 1 / (1 - dropped));
    return {graph.cast(graph.add("Mul", {graph.cast(x, wide), factor}), inputs[0].type()), graph.cast(kept, mask_type)};
  }
};

}  // namespace

ORTX_OP(NonZero, "NonZero", {9, 13});
ORTX_OP(Compress, "Compress", {9, 11, 28});
ORTX_OP(OneHot, "OneHot", {9, 11, 28});
ORTX_OP(Dropout, "Dropout", {1, 6, 7, 10, 12, 13, 22});

}  // namespace ortx
