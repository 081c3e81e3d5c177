// A zero point costs a product a correction. But int8 with a zero point of -128, which is what follows a Relu, is uint8
// with none, and uint8 with 128 is int8 with none. So such codes are made in the other type, and a FlipSign that stands
// for the difference moves down to those who read them, where it vanishes into their zero points.
#include <algorithm>

#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/pool.h"
#include "registry/ops/onnx/resize.h"
#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

DType other_sign(DType type) { return type == DType::i8 ? DType::u8 : DType::i8; }

ValueId flip(Editor& editor, ValueId codes) {
  if (const Node* earlier = editor.match(codes, "FlipSign")) return earlier->inputs[0];
  const OpPtr op = make_op(Pointwise{.function = "FlipSign", .to = other_sign(editor.type(codes))});
  return editor.shape(codes).size() < 2 ? add_folded(editor, op, {codes}) : editor.add(op, {codes});
}

bool is_flipped(const Editor& editor, ValueId codes) { return is_function(editor.producer(codes), "FlipSign"); }

bool vanishes_if_flipped(const Editor& editor, ValueId zero_point) {
  return std::abs(editor.scalar(zero_point).value_or(0)) == 128 && is_integer(editor.type(zero_point));
}

// Brings an operand and its zero point into their simplest form.
void settle(Editor& editor, ValueId& codes, ValueId& zero_point, bool is_factor) {
  zero_point = plain_zero_point(editor, zero_point);
  const bool flips_once =
      is_factor && editor.depends_only_on_constants(codes) && vanishes_if_flipped(editor, zero_point);
  if (!is_flipped(editor, codes) && !flips_once) return;
  if (zero_point == kNoValue) zero_point = editor.constant(Tensor::scalar(editor.type(codes), 0));
  codes = flip(editor, codes);
  zero_point = plain_zero_point(editor, flip(editor, zero_point));
}

// How many of the node's first inputs hold the codes that it picks its results from.
size_t picked_inputs(const Node& node) {
  if (node.op->as<Concat>() || is_function(&node, "Max")) return node.inputs.size();
  const auto* resize = node.op->as<Resize>();
  const bool picks = node.op->traits().is_view || node.op->as<Pool>() ||
                     (resize && resize->mode == Resize::Mode::nearest &&
                      resize->coordinates != Resize::Coordinates::tf_crop_and_resize);
  return picks ? 1 : 0;
}

}  // namespace

std::optional<ValueId> drop_zero_points(Editor& editor, const Node& node) {
  ValueIds inputs = node.inputs;
  if (is_quantized_product(*node.op)) {
    inputs.resize(4, kNoValue);
    settle(editor, inputs[QuantizedProduct::kA], inputs[QuantizedProduct::kAZero], true);
    settle(editor, inputs[QuantizedProduct::kB], inputs[QuantizedProduct::kBZero], true);
    return editor.add(node.op, inputs);
  }
  if (is_function(&node, "Dequantize")) {
    inputs.resize(3, kNoValue);
    settle(editor, inputs[0], inputs[2], false);
    return editor.add(node.op, inputs);
  }
  if (is_function(&node, "Quantize")) {
    const ValueId zero_point = plain_zero_point(editor, input_or_none(node, 1));
    if (!vanishes_if_flipped(editor, zero_point)) return editor.add(node.op, {inputs[0], zero_point});
    return flip(editor, editor.add(quantize_op(other_sign(editor.type(zero_point))), {inputs[0], kNoValue}));
  }

  if (node.op->as<Pad>() && inputs.size() > 2 && is_flipped(editor, inputs[0]) && editor.scalar(inputs[2])) {
    for (const size_t i : {0, 2}) inputs[i] = flip(editor, inputs[i]);
    return flip(editor, editor.add(node.op, inputs));
  }

  const std::span<ValueId> sources = std::span(inputs).first(picked_inputs(node));
  if (sources.empty() || !is_flipped(editor, sources[0]) ||
      !std::ranges::all_of(sources, [&](ValueId id) { return is_flipped(editor, id) || editor.scalar(id); }))
    return std::nullopt;
  for (ValueId& id : sources) id = flip(editor, id);
  return flip(editor, editor.add(node.op, inputs));
}

}  // namespace ortx
