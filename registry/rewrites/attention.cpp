// Attention as exporters spell it, to ScaledAttention.
#include <cmath>

#include "registry/ops/internal/scaled_attention.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/softmax.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

constexpr int kMostScales = 8;
constexpr int64_t kWidestHead = 256;  // Beyond this, separate products do better than the fused kernel.

// Steps back over multiplications and divisions by a constant, and gathers them into `scale`.
ValueId peel_scale(Editor& editor, ValueId x, double& scale) {
  for (int peeled = 0; peeled < kMostScales; ++peeled) {
    const Node* product = editor.match(x, "Mul");
    const Node* node = product ? product : editor.match(x, "Div");
    if (!node) return x;
    const size_t side = product && editor.scalar(node->inputs[0]) ? 0 : 1;
    const std::optional<double> factor = editor.scalar(node->inputs[side]);
    if (!factor || !std::isnormal(*factor) || editor.shape(node->inputs[1 - side]) != editor.shape(x)) return x;
    scale *= product ? *factor : 1 / *factor;
    x = node->inputs[1 - side];
  }
  return x;
}

ValueId cast_to(Editor& editor, ValueId x, DType type) {
  return editor.add("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

// What x was before a Cast between float32 and 16 bits. The fused kernel's scores and softmax are float32 in any case.
ValueId peel_cast(Editor& editor, ValueId x) {
  const auto is_single_or_half = [&](ValueId id) { return editor.type(id) == DType::f32 || is_half(editor.type(id)); };
  const Node* cast = editor.match(x, "Cast");
  return cast && is_single_or_half(x) && is_single_or_half(cast->inputs[0]) ? cast->inputs[0] : x;
}

struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  std::vector<std::function<ValueId()>> masks;  // Additive. Built only if the whole pattern matches.
  bool filled = false;                          // One of them stands for a Where, which also hides a score that is NaN.
};

std::optional<Scores> match_scores(Editor& editor, ValueId x, int masks_left = 3);

// Swin splits the batch into images and windows to add each window's mask, and then merges them again.
std::optional<Scores> match_windows(Editor& editor, ValueId x, int masks_left) {
  const Shape shape = editor.shape(x);
  const ValueId masked = editor.match<Reshape>(x)->inputs[0];
  const Node* sum = editor.match(masked, "Add");
  const Node* split = sum ? editor.match<Reshape>(sum->inputs[0]) : nullptr;
  if (!split || masks_left == 0 || !editor.depends_only_on_constants(sum->inputs[1]) ||
      editor.shape(sum->inputs[0]) != editor.shape(masked) || editor.shape(split->inputs[0]) != shape)
    return std::nullopt;

  std::optional<Scores> inner = match_scores(editor, split->inputs[0], masks_left - 1);
  if (inner)
    inner->masks.emplace_back([&editor, mask = sum->inputs[1], masked, shape] {
      return editor.reshape(editor.add(make_op(Expand{}), {mask, editor.constant(Tensor::ints(editor.shape(masked)))}),
                            shape);
    });
  return inner;
}

std::optional<Scores> match_scores(Editor& editor, ValueId x, int masks_left) {
  Scores scores;
  x = peel_cast(editor, x);
  scores.product = editor.match<MatMul>(peel_cast(editor, peel_scale(editor, x, scores.scale)));
  if (scores.product) return scores;
  if (editor.producer(x) && editor.producer(x)->op->as<Reshape>()) return match_windows(editor, x, masks_left);
  const Node* sum = editor.match(x, "Add");
  const Node* node = sum ? sum : editor.match(x, "Where");
  if (!node || masks_left == 0) return std::nullopt;
  const size_t first = sum ? 0 : 1;
  for (const size_t side : {first, first + 1}) {
    const ValueId other = node->inputs[2 * first + 1 - side];
    if (editor.shape(node->inputs[side]) != editor.shape(x) ||
        (!sum && !(editor.scalar(other).value_or(0) <= ScaledAttention::kHighestFill)))
      continue;
    std::optional<Scores> inner = match_scores(editor, node->inputs[side], masks_left - 1);
    if (!inner) continue;
    inner->masks.emplace_back([&editor, node, side, other, adds = sum != nullptr] {
      if (adds) return other;
      ValueIds inputs = node->inputs;
      inputs[side] = editor.constant(Tensor::scalar(editor.type(other), 0));
      return editor.add("Where", inputs);
    });
    inner->filled |= !sum;
    // A second fill on the same key must not overflow to -inf, so a Where has to be the only mask.
    if (sum || inner->masks.size() == 1) return inner;
  }
  return std::nullopt;
}

// Where(IsNaN(p), 0, p), with which exporters clear fully masked rows. It clears any other row of NaN too.
ValueId peel_nan_guard(Editor& editor, ValueId p) {
  const Node* guard = editor.match(p, "Where");
  const Node* test = guard ? editor.match(guard->inputs[0], "IsNaN") : nullptr;
  return test && test->inputs[0] == guard->inputs[2] && editor.scalar(guard->inputs[1]) == 0.0 ? guard->inputs[2] : p;
}

// Where(keep, 0, c) is a quarter of the bytes as `keep` alone. So is masked_fill's Where(hide, c, 0) as Not(hide).
ValueId as_boolean_mask(Editor& editor, ValueId mask, ScaledAttention& attention) {
  const Node* choice = editor.match(mask, "Where");
  if (!choice) return mask;
  const std::optional<double> if_true = editor.scalar(choice->inputs[1]);
  const std::optional<double> if_false = editor.scalar(choice->inputs[2]);
  if (if_true == 0.0 && if_false) {
    attention.masked_score = *if_false;
    return choice->inputs[0];
  }
  if (attention.mask_replaces && if_true && if_false == 0.0) {
    attention.masked_score = *if_true;
    return editor.add("Not", {choice->inputs[0]});
  }
  return mask;
}

ValueId add_masks(Editor& editor, ValueId a, ValueId b) {
  const DType type = editor.type(a) == editor.type(b) ? editor.type(a) : DType::f32;
  return editor.add("Add", {cast_to(editor, a, type), cast_to(editor, b, type)});
}

ValueId with_rank_four(Editor& editor, ValueId x) {
  Shape shape = editor.shape(x);
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return editor.reshape(x, shape);
}

// [batch, kv_heads, 1, keys, width], expanded along its third axis and merged with the second, is x itself.
std::optional<ValueId> before_repeat(Editor& editor, ValueId x) {
  const Node* merge = editor.match<Reshape>(x);
  const Node* repeat = merge ? editor.match<Expand>(merge->inputs[0]) : nullptr;
  if (!repeat) return std::nullopt;
  const Shape shape = editor.shape(x);
  const Shape source = editor.shape(repeat->inputs[0]);
  if (source.size() != 5 || source[1] == 0 || source != Shape{shape[0], source[1], 1, shape[2], shape[3]})
    return std::nullopt;
  if (editor.shape(merge->inputs[0]) != Shape{shape[0], source[1], shape[1] / source[1], shape[2], shape[3]})
    return std::nullopt;
  return editor.reshape(repeat->inputs[0], {shape[0], source[1], shape[2], shape[3]});
}

}  // namespace

std::optional<ValueId> recognize_attention(Editor& editor, const Node& node) {
  if (!node.op->as<MatMul>()) return std::nullopt;
  const ValueId weights = peel_cast(editor, node.inputs[0]);
  const ValueId probabilities = peel_nan_guard(editor, weights);
  const Node* softmax = editor.match<Softmax>(peel_cast(editor, probabilities));
  const Shape shape = editor.shape(probabilities);
  if (!softmax || element_count(shape) == 0) return std::nullopt;
  if (shape.size() < 2 || shape.size() > 4) return editor.decline("the scores do not have 2, 3 or 4 axes");
  const Softmax& op = *softmax->op->as<Softmax>();
  if (op.logarithm || normalize_axis(op.axis, rank_of(shape)) != rank_of(shape) - 1)
    return editor.decline("it is not a softmax over the keys");
  std::optional<Scores> scores = match_scores(editor, softmax->inputs[0]);
  if (!scores) return editor.decline("the scores are not a product with only constant scales and up to three masks");

  const ValueId q = peel_scale(editor, scores->product->inputs[0], scores->scale);
  const ValueId transposed_k = peel_scale(editor, scores->product->inputs[1], scores->scale);
  const ValueId v = editor.type(node.inputs[1]) == editor.type(q) ? node.inputs[1] : peel_cast(editor, node.inputs[1]);
  if (editor.type(v) != editor.type(q)) return editor.decline("the queries and the values differ in type");
  for (const ValueId operand : {q, transposed_k, v}) {
    const Shape sizes = editor.shape(operand);
    if (sizes.size() != shape.size() || !std::equal(shape.begin(), shape.end() - 2, sizes.begin()))
      return editor.decline("the queries, keys and values differ in their batch axes");
  }
  if (std::max(editor.shape(q).back(), editor.shape(v).back()) > kWidestHead)
    return editor.decline("the heads are more than 256 wide");

  ValueIds inputs{with_rank_four(editor, q), editor.transpose(with_rank_four(editor, transposed_k), {0, 1, 3, 2}),
                  with_rank_four(editor, v)};
  for (const auto& mask : scores->masks) {
    if (inputs.size() == 3)
      inputs.push_back(mask());
    else
      inputs[3] = add_masks(editor, inputs[3], mask());
  }
  const bool guarded = probabilities != weights;
  ScaledAttention attention{
      .scale = scores->scale, .zero_masked_rows = guarded, .zero_nan_rows = guarded, .mask_replaces = scores->filled};
  if (inputs.size() > 3) inputs[3] = as_boolean_mask(editor, inputs[3], attention);
  const ValueId y = editor.reshape(editor.add(make_op(attention), inputs), editor.shape(node.outputs[0]));
  return cast_to(editor, y, editor.type(node.outputs[0]));
}

std::optional<ValueId> share_grouped_heads(Editor& editor, const Node& node) {
  if (!node.op->as<ScaledAttention>()) return std::nullopt;
  const std::optional<ValueId> k = before_repeat(editor, node.inputs[1]);
  const std::optional<ValueId> v = before_repeat(editor, node.inputs[2]);
  if (!k || !v || editor.shape(*k)[1] != editor.shape(*v)[1]) return std::nullopt;
  ValueIds inputs = node.inputs;
  inputs[1] = *k;
  inputs[2] = *v;
  return editor.add(node.op, inputs);
}

}  // namespace ortx
