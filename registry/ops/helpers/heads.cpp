#include "registry/ops/helpers/heads.h"

#include <cmath>

#include "registry/ops/helpers/operands.h"

namespace ortx {

ValueId split_heads(Decomposer& graph, ValueId x, int64_t heads) {
  const Shape shape = graph.shape(x);
  const Size width = divide_evenly(shape[2], heads, "the hidden size");
  return graph.transpose(graph.reshape(x, {shape[0], shape[1], heads, width}), {0, 2, 1, 3});
}

ValueId merge_heads(Decomposer& graph, ValueId x) {
  const Shape shape = graph.shape(x);
  return graph.reshape(graph.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], checked_multiply(shape[1], shape[3])});
}

double attention_scale(const Decomposer& graph, double attribute, ValueId query) {
  return attribute != 0 ? attribute : 1 / std::sqrt(static_cast<double>(graph.shape(query)[3]));
}

ValueId attention_scores(Decomposer& graph, const ScaledAttention& attention, ValueId query, ValueId key,
                         ValueId bias) {
  const Shape q = graph.shape(query);
  const Shape k = graph.shape(key);
  const ValueId grouped = graph.reshape(widened(graph, query), {q[0], k[1], q[1] / k[1] * q[2], q[3]});
  const ValueId products = graph.add("MatMul", {grouped, graph.transpose(widened(graph, key), {0, 1, 3, 2})});
  ValueId scores = with_scalar(graph, "Mul", graph.reshape(products, {q[0], q[1], q[2], k[2]}), attention.scale);
  if (attention.softcap > 0)
    scores = with_scalar(graph, "Mul", graph.add("Tanh", {with_scalar(graph, "Div", scores, attention.softcap)}),
                         attention.softcap);
  return with_optional(graph, "Add", scores, bias);
}

ValueId attention_bias(Decomposer& graph, size_t i, const Shape& scores) {
  if (!graph.inputs().has(i)) return kNoValue;
  const Shape shape = require_shape(graph.inputs(), i, "attention_bias", {kAnySize, kAnySize, scores[2], scores[3]});
  if (!broadcasts_to(shape, scores))
    throw ModelError("attention_bias has shape {}, which does not broadcast to {}", describe(shape), describe(scores));
  return graph.cast(graph.input(i), DType::f32);
}

}  // namespace ortx
