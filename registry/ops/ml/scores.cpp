#include "registry/ops/ml/scores.h"

#include <algorithm>
#include <numbers>

#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

// Scores of 0 take no part.
ValueId softmax_of_non_zero(Decomposer& graph, ValueId scores) {
  constexpr double kNearZero = 1e-7;
  const ValueId is_zero = with_scalar(graph, "LessOrEqual", graph.add("Abs", {scores}), kNearZero);
  const ValueId masked = graph.scalar(graph.type(scores), -std::numeric_limits<double>::infinity());
  return graph.add("Softmax", {graph.add("Where", {is_zero, masked, scores})});
}

// By Winitzki's approximation of the inverse error function, as in ONNX's reference and ONNX Runtime.
ValueId probit(Decomposer& graph, ValueId p) {
  constexpr double kA = 0.147;
  const ValueId x = with_scalar(graph, "Sub", with_scalar(graph, "Mul", graph.cast(p, DType::f64), 2), 1);
  const ValueId logarithm = graph.add("Log1p", {graph.add("Neg", {graph.add("Mul", {x, x})})});
  const ValueId v = with_scalar(graph, "Add", with_scalar(graph, "Mul", logarithm, 0.5), 2 / (std::numbers::pi * kA));
  const ValueId root =
      graph.add("Sqrt", {graph.add("Sub", {graph.add("Mul", {v, v}), with_scalar(graph, "Div", logarithm, kA)})});
  const ValueId size = graph.add("Sqrt", {with_scalar(graph, "Mul", graph.add("Sub", {root, v}), 2)});
  return graph.cast(graph.add("Mul", {graph.add("Sign", {x}), size}), graph.type(p));
}

}  // namespace

ValueId feature_rows(Decomposer& graph, DType type, size_t i) {
  const Tensor& x = graph.inputs()[i];
  if (x.rank() != 1 && x.rank() != 2)
    throw ModelError("the input is {}, but must be [samples,features] or [features]", describe(x));
  return graph.cast(x.rank() == 1 ? graph.reshape(graph.input(i), {1, x.size()}) : graph.input(i), type);
}

Tensor float_list(Attributes& attributes, std::string_view name) {
  const auto values = attributes.get<Doubles>(name, {});
  return Tensor::of(DType::f32, {std::ssize(values)}, values);
}

Tensor string_list(const Strings& values) {
  Tensor tensor(DType::string, {std::ssize(values)});
  std::ranges::copy(values, tensor.strings().begin());
  return tensor;
}

Tensor integers_or_strings(Attributes& attributes, std::string_view integers, std::string_view strings) {
  const auto numbers = attributes.get<Ints>(integers, {});
  const auto words = attributes.get<Strings>(strings, {});
  if (numbers.empty() == words.empty()) throw ModelError("it must have either {} or {}", integers, strings);
  return words.empty() ? Tensor::ints(numbers) : string_list(words);
}

PostTransform bind_post_transform(Attributes& attributes) {
  return attributes.choice<PostTransform>("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

ValueId post_transformed(Decomposer& graph, PostTransform transform, ValueId scores) {
  switch (transform) {
    case PostTransform::softmax: return graph.add("Softmax", {scores});
    case PostTransform::logistic: return graph.add("Sigmoid", {scores});
    case PostTransform::softmax_zero: return softmax_of_non_zero(graph, scores);
    case PostTransform::probit: return probit(graph, scores);
    default: return scores;
  }
}

ValueId both_classes(Decomposer& graph, PostTransform transform, ValueId score, bool is_probability) {
  const ValueId first = graph.add("Sub", {graph.scalar(graph.type(score), is_probability ? 1 : 0), score});
  return post_transformed(graph, transform, graph.add("Concat", {first, score}, {{"axis", 1}}));
}

ValueId best_label(Decomposer& graph, const Tensor& labels, ValueId scores) {
  return graph.add("Gather", {graph.constant(labels), graph.add("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}})});
}

ValueId binary_label(Decomposer& graph, const Tensor& labels, ValueId score, double threshold) {
  const ValueId is_second = with_scalar(graph, "Greater", graph.reshape(score, {graph.shape(score)[0]}), threshold);
  return graph.add("Gather", {graph.constant(labels), graph.cast(is_second, DType::i64)});
}

}  // namespace ortx
