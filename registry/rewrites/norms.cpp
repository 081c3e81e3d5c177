// Layer and RMS normalization written out in arithmetic, to Normalize.
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/reduce.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

// What `id` is the mean of, over the last axis alone.
std::optional<ValueId> row_mean_of(Editor& editor, ValueId id) {
  const Node* node = editor.match<Reduce>(id);
  if (!node) return std::nullopt;
  const Reduce& op = *node->op->as<Reduce>();
  const Ints last{rank_of(editor.shape(node->inputs[0])) - 1};
  if (op.reduction != Reduction::mean || !op.keepdims || op.reduced_axes(editor.graph().operands(node->inputs)) != last)
    return std::nullopt;
  return node->inputs[0];
}

bool is_square_of(Editor& editor, ValueId square, ValueId x) {
  if (const Node* power = editor.match(square, "Pow"))
    return power->inputs[0] == x && editor.scalar(power->inputs[1]) == 2.0;
  const Node* product = editor.match(square, "Mul");
  return product && product->inputs == ValueIds{x, x};
}

// x / sqrt(mean(x * x) + epsilon), where x may be y - mean(y).
std::optional<ValueId> divide_by_root(Editor& editor, ValueId x, ValueId deviation) {
  const Node* root = editor.match(deviation, "Sqrt");
  const Node* sum = root ? editor.match(root->inputs[0], "Add") : nullptr;
  if (!sum || !is_float(editor.type(x))) return std::nullopt;
  const size_t side = editor.scalar(sum->inputs[0]) ? 0 : 1;
  const std::optional<double> epsilon = editor.scalar(sum->inputs[side]);
  const std::optional<ValueId> squares = row_mean_of(editor, sum->inputs[1 - side]);
  if (!squares) return editor.decline("what is under the root is not a mean over the last axis");
  if (!epsilon) return editor.decline("the epsilon is not one constant");
  if (!is_square_of(editor, *squares, x) || editor.shape(deviation).size() != editor.shape(x).size())
    return editor.decline("the mean is not that of the dividend's squares");
  const Node* difference = editor.match(x, "Sub");
  const bool centres = difference && row_mean_of(editor, difference->inputs[1]) == difference->inputs[0];
  return editor.add(make_op(Normalize{.epsilon = *epsilon, .centres = centres}), {centres ? difference->inputs[0] : x});
}

std::optional<ValueId> reciprocal_of(Editor& editor, ValueId id) {
  if (const Node* reciprocal = editor.match(id, "Reciprocal")) return reciprocal->inputs[0];
  const Node* quotient = editor.match(id, "Div");
  if (quotient && editor.scalar(quotient->inputs[0]) == 1.0 && editor.shape(quotient->inputs[1]) == editor.shape(id))
    return quotient->inputs[1];
  return std::nullopt;
}

// A row of weights behind a norm becomes its scale (input 1) or its bias (input 2).
std::optional<ValueId> absorb(Editor& editor, ValueId normalized, ValueId weights, size_t position) {
  const Node* norm = editor.match<Normalize>(normalized);
  if (!norm || norm->outputs.size() != 1 || norm->inputs.size() != position ||
      !editor.depends_only_on_constants(weights) || editor.shape(weights) != Shape{editor.shape(normalized).back()})
    return std::nullopt;
  ValueIds inputs = norm->inputs;
  inputs.push_back(weights);
  return editor.add(norm->op, inputs);
}

// A norm computes in float32 whatever it stores, so it can widen its input and round its result itself.
std::optional<ValueId> absorb_cast(Editor& editor, ValueId normalized, DType type) {
  const Node* norm = editor.type(normalized) == DType::f32 ? editor.match<Normalize>(normalized) : nullptr;
  if (!norm || norm->outputs.size() != 1) return std::nullopt;
  Normalize rounding = *norm->op->as<Normalize>();
  rounding.result_type = type;
  ValueIds inputs = norm->inputs;
  if (const Node* widening = editor.match(inputs[0], "Cast"); widening && editor.type(widening->inputs[0]) == type)
    inputs[0] = widening->inputs[0];
  return editor.add(make_op(rounding), inputs);
}

}  // namespace

std::optional<ValueId> recognize_norm(Editor& editor, const Node& node) {
  const auto* op = node.op->as<Pointwise>();
  if (!op) return std::nullopt;
  if (op->function == "Cast" && is_half(op->to)) return absorb_cast(editor, node.inputs[0], op->to);
  if (op->function == "Div") return divide_by_root(editor, node.inputs[0], node.inputs[1]);
  if (op->function != "Mul" && op->function != "Add") return std::nullopt;
  for (const size_t side : {0, 1}) {
    const ValueId x = node.inputs[side];
    const ValueId other = node.inputs[1 - side];
    if (const auto norm = absorb(editor, x, other, op->function == "Mul" ? 1 : 2)) return norm;
    const std::optional<ValueId> deviation = op->function == "Mul" ? reciprocal_of(editor, other) : std::nullopt;
    if (const auto norm = deviation ? divide_by_root(editor, x, *deviation) : std::nullopt) return norm;
  }
  return std::nullopt;
}

}  // namespace ortx
