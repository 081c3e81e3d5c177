#include "registry/rewrites/quantized/codes.h"

#include <algorithm>

#include "engine/graph/reference.h"
#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"

namespace ortx {
namespace {

constexpr int kMostViews = 8;

// A scale or zero point of a tensor that is transposed.
ValueId transposed(Editor& editor, ValueId parameter, const Ints& order) {
  if (is_single(editor, parameter)) return parameter;
  Shape shape = editor.shape(parameter);
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  return add_folded(editor, make_op(Transpose{order}), {editor.reshape(parameter, shape)});
}

ValueId part_of_split(Editor& editor, const Node& split, ValueId part, ValueId source) {
  const int64_t axis = normalize_axis(split.op->as<Split>()->axis, rank_of(editor.shape(source)));
  Size start = 0;
  for (size_t i = 0; split.outputs[i] != part; ++i) start += editor.shape(split.outputs[i])[axis];
  return editor.slice(source, axis, start, start + editor.shape(part)[axis]);
}

// Padding with a real 0 is padding the codes with their zero point.
std::optional<Codes> padded(Editor& editor, const Node& node, Codes codes) {
  const Pad& pad = *node.op->as<Pad>();
  const Inputs inputs = editor.graph().operands(node.inputs);
  const Tensor value = pad.value(inputs);
  if (!value.on_host() || value.item<double>() != 0 || !is_single(editor, codes.scale) ||
      !is_single(editor, codes.zero_point))
    return std::nullopt;
  const ValueId zero =
      codes.zero_point == kNoValue ? editor.constant(Tensor::scalar(editor.type(codes.values), 0)) : codes.zero_point;
  const ValueId pads = editor.constant(Tensor::ints(pad.pads(inputs)));
  editor.matched(&node);
  codes.values = editor.add(make_op(Pad{.mode = pad.mode}), {codes.values, pads, zero});
  return codes;
}

std::optional<Codes> codes_behind(Editor& editor, ValueId x, int views_left) {
  const Node* node = editor.producer(x);
  if (!node || views_left == 0) return std::nullopt;
  if (is_function(node, "Cast") && is_half(editor.type(x))) node = editor.producer(node->inputs[0]);
  if (is_function(node, "Dequantize")) {
    if (editor.shape(node->inputs[0]) != editor.shape(x)) return std::nullopt;
    editor.matched(node);
    const ValueId scale = input_or_none(*node, 1);
    const std::optional<double> uniform = uniform_value(editor, scale);
    return Codes{node->inputs[0], uniform ? float_scalar(editor, *uniform) : scale,
                 plain_zero_point(editor, input_or_none(*node, 2))};
  }

  node = editor.producer(x);
  if ((!node->op->traits().is_view && !node->op->as<Pad>()) || std::ranges::count(node->outputs, kNoValue) > 0)
    return std::nullopt;
  std::optional<Codes> codes = codes_behind(editor, node->inputs[0], views_left - 1);
  if (!codes) return std::nullopt;
  if (node->op->as<Pad>()) return padded(editor, *node, *codes);
  if (const auto* transpose = node->op->as<Transpose>()) {
    const Ints order = transpose->order(rank_of(editor.shape(x)));
    codes->scale = transposed(editor, codes->scale, order);
    codes->zero_point = transposed(editor, codes->zero_point, order);
  } else if (!is_single(editor, codes->scale) || !is_single(editor, codes->zero_point)) {
    return std::nullopt;
  }
  if (node->outputs.size() > 1 && !node->op->as<Split>()) return std::nullopt;
  codes->values = node->op->as<Split>() ? part_of_split(editor, *node, x, codes->values)
                                        : with_source(editor, *node, codes->values);
  return codes;
}

}  // namespace

ValueId input_or_none(const Node& node, size_t i) { return i < node.inputs.size() ? node.inputs[i] : kNoValue; }

ValueId add_folded(Editor& editor, const OpPtr& op, const ValueIds& inputs) {
  const Graph& graph = editor.graph();
  if (!std::ranges::all_of(inputs, [&](ValueId id) { return id == kNoValue || graph.is_constant(id); }))
    return editor.add(op, inputs);
  return editor.constant(run_reference(*op, graph.operands(inputs), op->types(graph.types(inputs), {}))[0]);
}

ValueId add_folded(Editor& editor, std::string_view op, const ValueIds& inputs) {
  return add_folded(editor, bind_newest(op, {}, inputs.size()), inputs);
}

ValueId cast_to(Editor& editor, ValueId x, DType type) {
  return editor.type(x) == type ? x : add_folded(editor, make_op(Pointwise{.function = "Cast", .to = type}), {x});
}

ValueId float_scalar(Editor& editor, double value) { return editor.constant(Tensor::scalar(DType::f32, value)); }

ValueId with_source(Editor& editor, const Node& node, ValueId source) {
  ValueIds inputs = editor.matched(&node)->inputs;
  inputs[0] = source;
  return editor.add(node.op, inputs);
}

std::optional<double> uniform_value(const Editor& editor, ValueId id) {
  if (!editor.graph().is_constant(id) || editor.graph().tensor(id).size() == 0) return std::nullopt;
  const Doubles values = editor.graph().tensor(id).to<double>();
  return std::ranges::count(values, values[0]) == std::ssize(values) ? std::optional(values[0]) : std::nullopt;
}

bool is_single(const Editor& editor, ValueId id) { return id == kNoValue || element_count(editor.shape(id)) == 1; }

ValueId plain_zero_point(Editor& editor, ValueId zero_point) {
  const std::optional<double> value = uniform_value(editor, zero_point);
  if (!value) return zero_point;
  return *value == 0 ? kNoValue : editor.constant(Tensor::scalar(editor.type(zero_point), *value));
}

std::optional<Codes> codes_of(Editor& editor, ValueId x) { return codes_behind(editor, x, kMostViews); }

std::optional<Quantizer> Quantizer::match(Editor& editor, const Node& node) {
  if (!is_function(&node, "Quantize")) return std::nullopt;
  const Node* widening = editor.match(node.inputs[0], "Cast");
  const Node* division = editor.match(widening ? widening->inputs[0] : node.inputs[0], "Div");
  if (!division || !(kFloatTypes - DTypeSet{DType::f64}).contains(editor.type(division->inputs[0])) ||
      editor.shape(division->inputs[0]) != editor.shape(node.outputs[0]))
    return std::nullopt;
  return Quantizer{.x = division->inputs[0],
                   .scale = division->inputs[1],
                   .zero_point = plain_zero_point(editor, input_or_none(node, 1)),
                   .type = editor.type(node.outputs[0])};
}

ValueId Quantizer::apply(Editor& editor, ValueId source) const {
  return editor.add(quantize_op(type), {cast_to(editor, editor.add("Div", {source, scale}), DType::f32), zero_point});
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const Node& node : graph.nodes)
    for (const ValueId id : node.inputs)
      if (id != kNoValue) ++uses[id];
  for (const ValueId id : graph.outputs) ++uses[id];
  return uses;
}

}  // namespace ortx
