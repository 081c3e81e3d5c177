#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

// NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which first turns its scores into log probabilities.
struct Loss {
  enum class Reduction : uint8_t { mean, sum, none };

  std::string_view name;
  Reduction reduction;
  std::optional<int64_t> ignored_class;

  static Loss bind(std::string_view name, Attributes& attributes, int) {
    return {name, attributes.choice<Reduction>("reduction", {"mean", "sum", "none"}),
            attributes.find<int64_t>("ignore_index")};
  }
  Types types(const Types& inputs) const { return {type_of(inputs, 0), type_of(inputs, 0)}; }

  ValueId reduced(Decomposer& graph, ValueId losses, ValueId weights) const {
    const auto total = [&](ValueId x) { return graph.add("ReduceSum", {x}, {{"keepdims", 0}}); };
    if (reduction == Reduction::none) return losses;
    return reduction == Reduction::sum ? total(losses) : graph.add("Div", {total(losses), total(weights)});
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    Shape samples = inputs.shape(0);
    require_at_least(2, rank_of(samples), "the rank of the scores");
    check_optional_shape(inputs, 2, "the weight", {samples[1]});
    samples.erase(samples.begin() + 1);
    require_shape(inputs, 1, "the target", samples);

    ValueId logs = widened(graph, graph.input(0));
    if (name == "SoftmaxCrossEntropyLoss") logs = graph.add("LogSoftmax", {logs}, {{"axis", 1}});
    const ValueId targets = graph.cast(graph.input(1), DType::i64);
    const ValueId ignored = ignored_class ? graph.add("Equal", {targets, graph.ints({*ignored_class})}) : kNoValue;
    const auto counted = [&](ValueId x) {
      return ignored_class ? graph.add("Where", {ignored, graph.scalar(graph.type(x), 0), x}) : x;
    };
    const ValueId classes = counted(targets);
    const ValueId picked =
        graph.add("GatherElements", {logs, graph.add("Unsqueeze", {classes, graph.ints({1})})}, {{"axis", 1}});
    const ValueId weights = inputs.has(2)
                                ? graph.add("Gather", {widened(graph, graph.input(2)), classes})
                                : graph.add("Expand", {graph.scalar(graph.type(logs), 1), graph.ints(samples)});
    const ValueId losses = counted(graph.add("Neg", {graph.add("Mul", {graph.reshape(picked, samples), weights})}));
    return {graph.cast(reduced(graph, losses, counted(weights)), inputs[0].type()), graph.cast(logs, inputs[0].type())};
  }
};

}  // namespace

ORTX_OP(Loss, "NegativeLogLikelihoodLoss", {12, 13, 22});
ORTX_OP(Loss, "SoftmaxCrossEntropyLoss", {12, 13});

}  // namespace ortx
