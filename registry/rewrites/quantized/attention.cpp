// Attention with Quantize and Dequantize pairs inside it, to QuantizedAttention. This takes the pairs out, has
// `recognize_attention` look at what is left, and puts them back as roundings.
#include <algorithm>
#include <cmath>

#include "engine/values/small_float.h"
#include "registry/ops/internal/quantized_attention.h"
#include "registry/ops/onnx/softmax.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

constexpr int kLongestChain = 24;  // Of nodes between a product and the softmax.

// The operands of a MatMul. One that is not quantised has its real values in place of codes.
struct Factors {
  std::array<Codes, 2> operands;

  static std::optional<Factors> of(Editor& editor, const Node& node) {
    if (const Node* sums = is_function(&node, "Cast") ? editor.match<QuantizedMatMul>(node.inputs[0]) : nullptr)
      return of(editor, *sums);
    if (node.op->as<QuantizedMatMul>())
      return Factors{{Codes{.values = node.inputs[0], .zero_point = input_or_none(node, QuantizedProduct::kAZero)},
                      Codes{.values = node.inputs[1], .zero_point = input_or_none(node, QuantizedProduct::kBZero)}}};
    if (!node.op->as<MatMul>()) return std::nullopt;
    const auto operand = [&](ValueId x) {
      const std::optional<Codes> codes = codes_of(editor, x);
      return codes && (codes->scale == kNoValue || editor.scalar(codes->scale)) ? *codes : Codes{x};
    };
    return Factors{{operand(node.inputs[0]), operand(node.inputs[1])}};
  }
};

bool is_quantized(const Editor& editor, const Codes& codes) { return kCodeTypes.contains(editor.type(codes.values)); }
double scale_of(const Editor& editor, const Codes& codes) { return editor.scalar(codes.scale).value_or(1); }

// Walks back from a value over steps that act on each element alike, and keeps them in the order in which they run.
struct Chain {
  Editor& editor;
  ValueId x;
  std::vector<Rounding> roundings;
  double scale = 1;  // After the last rounding.
  ValueIds codes;    // Of the roundings.

  void multiply(double factor) { (roundings.empty() ? scale : roundings.front().factor) *= factor; }

  bool peel_rounding(const Codes& source) {
    const Node* quantize = editor.match(source.values, "Quantize");
    const DType type = editor.type(source.values);
    if (!quantize || type == DType::f8e5m2 || !(scale_of(editor, source) > 0) ||
        (source.scale != kNoValue && !editor.scalar(source.scale)) ||
        input_or_none(*quantize, 1) != source.zero_point ||
        (source.zero_point != kNoValue && (is_float(type) || !editor.scalar(source.zero_point))))
      return false;
    multiply(scale_of(editor, source));
    const double low = is_float(type) ? -largest_finite(type)
                                      : (type == DType::i8 ? -128 : 0) - editor.scalar(source.zero_point).value_or(0);
    roundings.insert(roundings.begin(),
                     {.low = low, .high = is_float(type) ? -low : low + 255, .to_e4m3 = is_float(type)});
    codes.push_back(source.values);
    x = quantize->inputs[0];
    return true;
  }

  bool peel_step() {
    const Node* node = editor.producer(x);
    if (is_function(node, "Dequantize"))
      return peel_rounding({editor.matched(node)->inputs[0], input_or_none(*node, 1), input_or_none(*node, 2)});
    const bool divides = is_function(node, "Div");
    if (divides || is_function(node, "Mul")) {
      const size_t side = !divides && editor.scalar(node->inputs[0]) ? 0 : 1;
      const double factor = editor.scalar(node->inputs[side]).value_or(0);
      if (!std::isnormal(factor) || factor < 0 || editor.shape(node->inputs[1 - side]) != editor.shape(x)) return false;
      multiply(divides ? 1 / factor : factor);
      x = editor.matched(node)->inputs[1 - side];
      return true;
    }
    if (!is_function(node, "Cast") || !kFloatTypes.contains(editor.type(node->inputs[0]))) return false;
    x = node->inputs[0];
    return true;
  }

  Chain& peel() {
    for (int i = 0; i < kLongestChain && peel_step();) ++i;
    return *this;
  }

  std::optional<Factors> product() const {
    const Node* node = editor.producer(x);
    return node ? Factors::of(editor, *editor.matched(node)) : std::nullopt;
  }
};

// What leads to the softmax: the product and the `early` chain, and then perhaps a mask and the `late` chain.
struct Scores {
  Factors product;
  Chain early;
  ValueId mask = kNoValue;
  Chain late;

  static std::optional<Scores> of(Editor& editor, ValueId x) {
    const Chain last = Chain{editor, x}.peel();
    if (const std::optional<Factors> product = last.product()) return Scores{*product, last, kNoValue, {editor, x}};
    const Node* sum = editor.match(last.x, "Add");
    if (!sum) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const Chain first = Chain{editor, sum->inputs[side]}.peel();
      if (const std::optional<Factors> product = first.product(); product && editor.shape(first.x) == editor.shape(x))
        return Scores{*product, first, sum->inputs[1 - side], last};
    }
    return std::nullopt;
  }
};

bool is_output(const Editor& editor, ValueId id) {
  return std::ranges::any_of(editor.graph().outputs, [&](ValueId output) {
    const Node* flip = editor.producer(editor.current(output));
    return editor.current(output) == id || (is_function(flip, "FlipSign") && flip->inputs[0] == id);
  });
}

// The operand less its zero point, but not scaled.
ValueId centred(Editor& editor, const Codes& codes, DType type) {
  if (!is_quantized(editor, codes)) return cast_to(editor, codes.values, type);
  return editor.add_to_producer(dequantize_op(type), {codes.values, kNoValue, codes.zero_point});
}

// The node with a Reshape after it that may be there.
const Node* behind_reshape(Editor& editor, ValueId x) {
  const Node* reshape = editor.match<Reshape>(x);
  return editor.producer(reshape ? reshape->inputs[0] : x);
}

// The scales of the weights and the values come after the product.
std::optional<ValueId> absorb_scale(Editor& editor, const Node& node) {
  const Node* source = behind_reshape(editor, node.inputs[0]);
  const std::optional<double> factor = editor.scalar(node.inputs[1]);
  if (!source || !source->op->as<QuantizedAttention>() || !factor) return std::nullopt;
  QuantizedAttention attention = *editor.matched(source)->op->as<QuantizedAttention>();
  attention.result_scale *= *factor;
  return editor.reshape(editor.add(make_op(attention), source->inputs), editor.shape(node.outputs[0]));
}

}  // namespace

std::optional<ValueId> recognize_quantized_attention(Editor& editor, const Node& node) {
  if (is_function(&node, "Mul")) return absorb_scale(editor, node);
  const DType result_type = editor.type(node.outputs[0]);
  const std::optional<Factors> last = is_float(result_type) ? Factors::of(editor, node) : std::nullopt;
  if (!last) return std::nullopt;

  const auto& [p, v] = last->operands;
  Chain weights{editor, p.values};
  if (is_quantized(editor, p) && !weights.peel_rounding(p)) return std::nullopt;
  weights.peel();
  const Node* guard = editor.match(weights.x, "Where");
  const Node* softmax = editor.match<Softmax>(guard ? guard->inputs[2] : weights.x);
  if (!softmax) return std::nullopt;
  const std::optional<Scores> scores = Scores::of(editor, softmax->inputs[0]);
  if (!scores) return editor.decline("the scores are not a product with only scales, quantising and one added mask");

  const auto& [q, k] = scores->product.operands;
  QuantizedAttention attention;
  attention.early = scores->early.roundings;
  attention.late = scores->late.roundings;
  if (attention.early.empty() && attention.late.empty() && weights.roundings.empty()) return std::nullopt;
  if (result_type == DType::f64 || (attention.late.empty() && scores->late.scale != 1))
    return editor.decline("it is in float64, or its mask is scaled");
  if (weights.roundings.size() > 1) return editor.decline("the softmax is quantised twice");
  if (std::ranges::count(attention.early, true, &Rounding::to_e4m3) +
          std::ranges::count(attention.late, true, &Rounding::to_e4m3) >
      0)
    return editor.decline("the scores are quantised to 8-bit floats");
  for (const Chain* chain : std::array<const Chain*, 3>{&weights, &scores->early, &scores->late})
    if (std::ranges::any_of(chain->codes, [&](ValueId id) { return is_output(editor, id); }))
      return editor.decline("codes from within it are outputs");

  // The same attention with nothing quantised.
  const bool all_codes =
      !weights.roundings.empty() && is_quantized(editor, q) && is_quantized(editor, k) && is_quantized(editor, v);
  const DType type = all_codes ? DType::f16 : result_type;
  ValueId plain = editor.add("MatMul", {centred(editor, q, type), centred(editor, k, type)});
  if (scores->mask != kNoValue) plain = editor.add("Add", {plain, scores->mask});
  plain = editor.add(softmax->op, {plain});
  if (guard) {
    const Node* test = editor.match(guard->inputs[0], "IsNaN");
    if (!test || test->inputs[0] != guard->inputs[2] || editor.scalar(guard->inputs[1]) != 0.0) return std::nullopt;
  }
  const Node* product = editor.producer(editor.add("MatMul", {plain, centred(editor, v, type)}));
  const std::optional<ValueId> fused = recognize_attention(editor, *product);
  if (!fused) return std::nullopt;

  const Node& core = *behind_reshape(editor, *fused);
  static_cast<ScaledAttention&>(attention) = *core.op->as<ScaledAttention>();
  const double product_scale = attention.scale * scale_of(editor, q) * scale_of(editor, k);
  if (!attention.early.empty()) attention.early.front().factor *= product_scale;
  attention.scale = scores->early.scale * (attention.early.empty() ? product_scale : 1);
  attention.late_scale = scores->late.scale;
  attention.zero_masked_rows = attention.zero_nan_rows = guard != nullptr;
  if (!weights.roundings.empty()) attention.weights = weights.roundings.front();
  attention.result_scale = weights.scale * scale_of(editor, v);
  attention.result_type = result_type;
  return editor.reshape(editor.add(make_op(attention), core.inputs), editor.shape(node.outputs[0]));
}

}  // namespace ortx
