#include "registry/ops/microsoft/embedding.h"

#include "registry/ops/helpers/operands.h"

namespace ortx {

EmbedLayerNormalization EmbedLayerNormalization::bind(Attributes& attributes, int) {
  constexpr double kDefaultEpsilon = 1e-12;
  attributes.ignore("mask_index_type");  // Only for shape inference.
  return {{.epsilon = attributes.get<double>("epsilon", kDefaultEpsilon)}};
}

Types EmbedLayerNormalization::types(const Types& inputs) {
  const DTypeSet ids{DType::i32};
  const DTypeSet real = kFloatTypes & DTypeSet{type_of(inputs, kWords).element};
  check_types(inputs, {ids, ids, kFloatTypes, real, real, real, real, ids, ids});
  return {inputs[kWords], DType::i32, inputs[kWords]};
}

ValueIds EmbedLayerNormalization::decompose(Decomposer& graph) const {
  const Inputs& inputs = graph.inputs();
  const Shape tokens = require_shape(inputs, kWordIds, "input_ids", {kAnySize, kAnySize});
  const int64_t width = require_shape(inputs, kGamma, "gamma", {kAnySize})[0];
  require_shape(inputs, kBeta, "beta", {width});
  check_optional_shape(inputs, kMask, "mask", tokens);
  const bool shared_positions = inputs.has(kPositionIds) && inputs[kPositionIds].size() == tokens[1];
  check_optional_shape(inputs, kPositionIds, "position_ids", {shared_positions ? Size(1) : tokens[0], tokens[1]});
  const auto int32s = [&](Input i) { return graph.cast(graph.input(i), DType::i32); };
  const auto look_up = [&](Input table, std::string_view name, ValueId ids) {
    require_shape(inputs, table, name, {kAnySize, width});
    return widened(graph, graph.add("Gather", {graph.input(table), ids}));
  };

  const ValueId positions = inputs.has(kPositionIds) ? int32s(kPositionIds) : counting(graph, {tokens[1]});
  ValueId sum = graph.add("Add", {look_up(kWords, "word_embedding", int32s(kWordIds)),
                                  look_up(kPositions, "position_embedding", positions)});
  if (inputs.has(kSegmentIds) || inputs.has(kSegments)) {
    require_shape(inputs, kSegmentIds, "segment_ids", tokens);
    sum = graph.add("Add", {sum, look_up(kSegments, "segment_embedding", int32s(kSegmentIds))});
  }
  const ValueId y =
      graph.add(make_op(normalize), {sum, widened(graph, graph.input(kGamma)), widened(graph, graph.input(kBeta))});
  ValueId lengths = zeros(graph, DType::i32, {tokens[0]});
  if (inputs.has(kMask)) {
    const ValueId ones = graph.cast(with_scalar(graph, "Equal", int32s(kMask), 1), DType::i32);
    lengths = graph.add("ReduceSum", {ones, graph.ints({1})}, {{"keepdims", 0}});
  }
  return {graph.cast(y, inputs[kWords].type()), lengths, graph.cast(sum, inputs[kWords].type())};
}

ORTX_OP(EmbedLayerNormalization, "EmbedLayerNormalization", {1}, kMicrosoftDomain);

}  // namespace ortx
