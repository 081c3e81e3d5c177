// A quantised product is over so soon that its epilogue counts. So the scales of its operands, its bias and the scale
// of its result fold into one multiply-add. That moves a value by a rounding, and so a code by at most one.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

constexpr int kDeepest = 4;  // How many nodes a factor moves up.

class Folder {
 public:
  explicit Folder(const Graph& graph) : uses_(count_uses(graph)) {}

  std::optional<ValueId> operator()(Editor& editor, const Node& node) {
    editor_ = &editor;
    const bool in_epilogue = node.op->as<Pointwise>() &&
                             std::ranges::any_of(node.inputs, [&](ValueId id) { return in_epilogue_.contains(id); });
    if (!in_epilogue && !is_quantized_product(*node.op)) return std::nullopt;
    const std::optional<ValueId> folded = in_epilogue ? fold(node) : std::nullopt;
    const ValueId result = folded ? *folded : editor.add(node.op, node.inputs);
    in_epilogue_.insert(result);
    if (uses_[node.outputs[0]] > 1) shared_.insert(result);
    return result;
  }

 private:
  // The producer, if it is this function and nothing else needs its result.
  const Node* own(ValueId x, std::string_view function) const {
    return shared_.contains(x) ? nullptr : editor_->match(x, function);
  }

  // Far enough from the ends of float32's range that a few of them can be multiplied.
  bool is_tame(ValueId id) const {
    if (!editor_->graph().is_constant(id)) return false;
    const auto tame = [](double x) { return x == 0 || (std::abs(x) > 1e-15 && std::abs(x) < 1e15); };
    return std::ranges::all_of(editor_->graph().tensor(id).to<double>(), tame);
  }

  // Whether two constants combine into one that is no larger than either.
  bool combine(ValueId a, ValueId b) const {
    return is_tame(a) && is_tame(b) &&
           (is_single(*editor_, a) || is_single(*editor_, b) ||
            element_count(broadcast_shapes(editor_->shape(a), editor_->shape(b))) == element_count(editor_->shape(a)));
  }

  ValueId multiply_add(ValueId x, ValueId factor, ValueId addend) const {
    return editor_->add(make_op(Pointwise{.function = "MulAdd"}), {x, factor, addend});
  }

  // x * factor, if that costs no instruction.
  std::optional<ValueId> absorb(ValueId x, ValueId factor, int depth = 0) const {
    Editor& editor = *editor_;
    const auto times = [&](ValueId constant) { return add_folded(editor, "Mul", {constant, factor}); };
    if (depth == kDeepest) return std::nullopt;
    if (const Node* node = own(x, "Mul"); node && combine(node->inputs[1], factor))
      return editor.add("Mul", {node->inputs[0], times(node->inputs[1])});
    if (const Node* node = own(x, "MulAdd"); node && combine(node->inputs[1], factor)) {
      const ValueId addend = node->inputs[2];
      const auto scaled = combine(addend, factor) ? times(addend) : absorb(addend, factor, depth + 1);
      if (scaled) return multiply_add(node->inputs[0], times(node->inputs[1]), *scaled);
    }
    if (const Node* node = own(x, "Dequantize"); node && combine(input_or_none(*node, 1), factor))
      return editor.add(node->op, {node->inputs[0], times(node->inputs[1]), input_or_none(*node, 2)});
    if (const Node* node = own(x, "Relu"); node && editor.scalar(factor).value_or(0) > 0)
      if (const auto scaled = absorb(node->inputs[0], factor, depth + 1)) return editor.add("Relu", {*scaled});
    return std::nullopt;
  }

  ValueId multiply(ValueId x, ValueId factor) const {
    if (editor_->scalar(factor) == 1.0) return x;
    // Dynamic quantisation multiplies its scale by the weights', which would be a launch of its own.
    if (const Node* scales = editor_->match(factor, "Mul"); scales && !in_epilogue_.contains(factor))
      for (const size_t side : {0, 1})
        if (is_single(*editor_, scales->inputs[side]) && is_tame(scales->inputs[1 - side]))
          return multiply(editor_->add("Mul", {x, scales->inputs[side]}), scales->inputs[1 - side]);
    const std::optional<ValueId> absorbed = absorb(x, factor);
    return absorbed ? *absorbed : editor_->add("Mul", {x, factor});
  }

  std::optional<ValueId> add(ValueId x, ValueId addend) const {
    Editor& editor = *editor_;
    if (const Node* node = own(x, "Mul"); node && is_tame(node->inputs[1]))
      return multiply_add(node->inputs[0], node->inputs[1], addend);
    if (const Node* node = own(x, "Dequantize"); node && is_tame(input_or_none(*node, 1)))
      return multiply_add(editor.add(node->op, {node->inputs[0], kNoValue, input_or_none(*node, 2)}), node->inputs[1],
                          addend);
    return std::nullopt;
  }

  // A Relu on codes is cheaper before they are rounded.
  std::optional<ValueId> rectify_early(const Node& node) const {
    const Node* quantize = node.inputs.size() == 2 ? own(node.inputs[0], "Quantize") : nullptr;
    if (!quantize || !is_integer(editor_->type(node.inputs[0]))) return std::nullopt;
    const ValueId zero_point = input_or_none(*quantize, 1);
    const std::optional<double> floor = editor_->scalar(node.inputs[1]);
    if (!floor || floor != (zero_point == kNoValue ? 0 : editor_->scalar(zero_point))) return std::nullopt;
    return editor_->add(quantize->op, {editor_->add("Relu", {quantize->inputs[0]}), zero_point});
  }

  std::optional<ValueId> fold(const Node& node) const {
    Editor& editor = *editor_;
    if (node.inputs.size() != 2) return std::nullopt;
    const size_t side = in_epilogue_.contains(node.inputs[0]) ? 0 : 1;
    const ValueId x = node.inputs[side];
    const ValueId other = node.inputs[1 - side];
    if (editor.shape(x) != editor.shape(node.outputs[0])) return std::nullopt;
    if (is_function(&node, "Max")) return rectify_early(node);
    if (editor.type(node.outputs[0]) != DType::f32) return std::nullopt;

    if (is_function(&node, "Mul")) return multiply(x, other);
    if (is_function(&node, "Add")) return add(x, other);
    if (is_function(&node, "Div") && side == 0 && is_tame(other) &&
        std::ranges::count(editor.graph().tensor(other).to<double>(), 0) == 0)
      return multiply(x, add_folded(editor, "Reciprocal", {other}));
    return std::nullopt;
  }

  std::vector<int> uses_;                    // By the values of the original graph.
  std::unordered_set<ValueId> in_epilogue_;  // Element-wise results of a quantised product.
  std::unordered_set<ValueId> shared_;
  Editor* editor_ = nullptr;
};

}  // namespace

void fold_scales(Graph& graph, const Pass& pass) { Editor::apply(graph, pass, Folder(graph)); }

}  // namespace ortx
