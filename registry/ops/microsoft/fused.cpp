// What ONNX Runtime's optimiser fuses, taken apart again. The planner does its own fusing.
#include <algorithm>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/norm.h"

namespace ortx {
namespace {

constexpr double kDefaultEpsilon = 1e-12;

// Gelu, BiasGelu and FastGelu.
struct BiasedGelu {
  std::string_view name;

  static BiasedGelu bind(std::string_view name, Attributes&, int) { return {name}; }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    name == "Gelu" ? check_types(inputs, {real}) : check_types(inputs, {real, real});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Tensor& x = graph.inputs()[0];
    if (name == "BiasGelu") require_shape(graph.inputs(), 1, "bias", {x.rank() > 0 ? x.shape().back() : Size(1)});
    // FastGelu's function body takes any bias that broadcasts.
    if (graph.inputs().has(1) && !broadcasts_to(graph.inputs().shape(1), x.shape()))
      throw ModelError("bias has shape {}, which does not broadcast to {}", describe(graph.inputs().shape(1)),
                       describe(x.shape()));
    const ValueId sum = with_optional(graph, "Add", widened(graph, graph.input(0)), graph.input(1));
    return {graph.cast(graph.add("Gelu", {sum}, {{"approximate", name == "FastGelu" ? "tanh" : "none"}}), x.type())};
  }
};

struct QuickGelu {
  static constexpr std::string_view kName = "QuickGelu";
  double alpha;

  static QuickGelu bind(Attributes& attributes, int) { return {attributes.get<double>("alpha", 1.702)}; }
  Types types(const Types& inputs) const {
    check_types(inputs, {leading_float(inputs)});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId x = widened(graph, graph.input(0));
    const ValueId gate = graph.add("Sigmoid", {with_scalar(graph, "Mul", x, alpha)});
    return {graph.cast(graph.add("Mul", {x, gate}), graph.type(graph.input(0)))};
  }
};

struct FusedMatMul {
  static constexpr std::string_view kName = "FusedMatMul";

  struct Operand {
    bool transposed;
    bool rows_first;  // The rows come before the batch axes.

    ValueId arranged(Decomposer& graph, ValueId x) const {
      Ints order = iota(rank_of(graph.shape(x)));
      if (order.size() < 2) return x;
      if (rows_first) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      if (transposed) std::swap(order.back(), order[order.size() - 2]);
      return graph.transpose(x, order);
    }
  };
  Operand a;
  Operand b;
  double alpha;

  static FusedMatMul bind(Attributes& attributes, int) {
    return {{attributes.flag("transA"), attributes.flag("transBatchA")},
            {attributes.flag("transB"), attributes.flag("transBatchB")},
            attributes.get<double>("alpha", 1)};
  }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real});
    return {type_of(inputs, 1)};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId left = a.arranged(graph, graph.input(0));
    const ValueId right = b.arranged(graph, graph.input(1));
    if (alpha == 1) return {graph.add("MatMul", {left, right})};
    // The sums may overflow a half before they are scaled.
    const ValueId sums = graph.add("MatMul", {widened(graph, left), widened(graph, right)});
    return {graph.cast(with_scalar(graph, "Mul", sums, alpha), graph.type(left))};
  }
};

// SkipLayerNormalization, and SkipSimplifiedLayerNormalization, which has no mean and no beta.
struct SkipNormalization {
  std::string_view name;
  Normalize normalize;

  static SkipNormalization bind(std::string_view name, Attributes& attributes, int) {
    return {
        name,
        {.epsilon = attributes.get<double>("epsilon", kDefaultEpsilon), .centres = name == "SkipLayerNormalization"}};
  }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    normalize.centres ? check_types(inputs, {real, real, real, real, real})
                      : check_types(inputs, {real, real, real, real});
    return {inputs[0], DType::f32, DType::f32, inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape& shape = inputs.shape(0);
    require_at_least(2, rank_of(shape), "the input's rank");
    if (!broadcasts_to(inputs.shape(1), shape))
      throw ModelError("skip has shape {}, which does not broadcast to {}", describe(inputs.shape(1)), describe(shape));
    require_shape(inputs, 2, "gamma", {shape.back()});
    for (const size_t i : {3, 4}) check_optional_shape(inputs, i, "beta or bias", {shape.back()});

    const ValueId skipped = with_optional(graph, "Add", widened(graph, graph.input(0)), graph.input(1));
    const ValueId sum = with_optional(graph, "Add", skipped, graph.input(normalize.centres ? 4 : 3));
    const ValueId beta = normalize.centres ? widened(graph, graph.input(3)) : kNoValue;
    const size_t deviation = normalize.inverse_deviation_output();
    const bool statistics = graph.wants_output(1) || graph.wants_output(2);
    const ValueIds y =
        graph.add(make_op(normalize), {sum, widened(graph, graph.input(2)), beta}, statistics ? deviation + 1 : 1);
    ValueIds outputs{graph.cast(y[0], inputs[0].type()), kNoValue, kNoValue, graph.cast(sum, inputs[0].type())};
    if (statistics) {
      outputs[1] = normalize.centres ? y[1] : zeros(graph, DType::f32, graph.shape(y[1]));
      outputs[2] = y[deviation];
    }
    return outputs;
  }
};

}  // namespace

ORTX_OP(BiasedGelu, "BiasGelu", {1}, kMicrosoftDomain);
ORTX_OP(BiasedGelu, "FastGelu", {1}, kMicrosoftDomain);
ORTX_OP(BiasedGelu, "Gelu", {1}, kMicrosoftDomain);
ORTX_OP(QuickGelu, "QuickGelu", {1}, kMicrosoftDomain);
ORTX_OP(FusedMatMul, "FusedMatMul", {1}, kMicrosoftDomain);
ORTX_OP(FusedMatMul, "TransposeMatMul", {1}, kMicrosoftDomain);
ORTX_OP(SkipNormalization, "SkipLayerNormalization", {1}, kMicrosoftDomain);
ORTX_OP(SkipNormalization, "SkipSimplifiedLayerNormalization", {1}, kMicrosoftDomain);

}  // namespace ortx
