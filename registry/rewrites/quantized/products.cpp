// A Conv or MatMul of dequantised operands becomes a product of their codes, with the scales behind it.
#include <algorithm>

#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

// 255 times 255 times this fits int32.
constexpr int64_t kDeepestSum = 33'025;

// Counted from the end, the axes along which a scale or zero point of these codes varies.
Ints varying_axes(const Editor& editor, const Codes& codes) {
  Ints axes;
  for (const ValueId id : {codes.scale, codes.zero_point}) {
    const Shape shape = id == kNoValue ? Shape{} : editor.shape(id);
    for (int64_t axis = 0; axis < rank_of(shape); ++axis)
      if (shape[axis] != 1) axes.push_back(axis - rank_of(shape));
  }
  return axes;
}

bool varies_along(const Editor& editor, const Codes& codes, int64_t axis) {
  return std::ranges::count(varying_axes(editor, codes), axis) > 0;
}

Verdict scales_can_wait(const Editor& editor, const Node& node, const Codes& a, const Codes& b) {
  const int64_t rank = rank_of(editor.shape(b.values));
  if (node.op->as<Conv>()) {
    if (!varying_axes(editor, a).empty()) return no("the input has more than one scale or zero point");
    if (!std::ranges::all_of(varying_axes(editor, b), [&](int64_t axis) { return axis == -rank; }))
      return no("the weights' scales vary within a filter");
    return yes();
  }
  if (rank < 2 || editor.shape(a.values).size() < 2) return no("an operand is a vector");
  if (varies_along(editor, a, -1) || varies_along(editor, b, -2)) return no("a scale varies along the axis of the sum");
  return yes();
}

Verdict can_multiply(const Editor& editor, const Node& node, const Codes& a, const Codes& b) {
  const DType a_type = editor.type(a.values);
  const DType b_type = editor.type(b.values);
  if (is_float(a_type) != is_float(b_type) || !kCodeTypes.contains(a_type) || !kCodeTypes.contains(b_type))
    return no("no tensor core multiplies {} by {}", a_type, b_type);
  if (is_float(a_type) && (a.zero_point != kNoValue || b.zero_point != kNoValue))
    return no("8-bit floats have a zero point");
  const Shape weights = editor.shape(b.values);
  const Size depth = node.op->as<Conv>() ? element_count(weights, 1, rank_of(weights)) : editor.shape(a.values).back();
  if (!is_float(a_type) && depth > kDeepestSum) return no("so long a sum could overflow int32");
  return scales_can_wait(editor, node, a, b);
}

// One value, or one for each filter, made to broadcast to a Conv's output.
ValueId along_channels(Editor& editor, ValueId parameter, size_t rank) {
  if (parameter == kNoValue) return parameter;
  if (is_single(editor, parameter)) return editor.reshape(parameter, {});
  Shape shape(rank - 1, 1);
  shape[0] = element_count(editor.shape(parameter));
  return editor.reshape(parameter, shape);
}

}  // namespace

std::optional<ValueId> multiply_codes(Editor& editor, const Node& node) {
  const auto* conv = node.op->as<Conv>();
  if (!conv && !node.op->as<MatMul>()) return std::nullopt;
  const std::optional<Codes> a = codes_of(editor, node.inputs[0]);
  std::optional<Codes> b = codes_of(editor, node.inputs[1]);
  if (!a && !b) return std::nullopt;
  if (!a || !b)
    return editor.decline(
        fmt::format("its {} operand is not dequantised from 8 bits, by tensor or by axis", a ? "second" : "first"));
  if (const Verdict verdict = can_multiply(editor, node, *a, *b); !verdict) return editor.decline(verdict.reason);

  const OpPtr product = conv ? make_op(QuantizedConv{*conv}) : make_op(QuantizedMatMul{});
  ValueId y = cast_to(editor, editor.add(product, {a->values, b->values, a->zero_point, b->zero_point}), DType::f32);
  const size_t rank = editor.shape(y).size();
  if (conv) b->scale = along_channels(editor, b->scale, rank);
  for (const ValueId scale : {a->scale, b->scale})
    if (scale != kNoValue) y = editor.add("Mul", {y, scale});
  if (const ValueId bias = input_or_none(node, 2); bias != kNoValue)
    y = editor.add("Add", {y, along_channels(editor, cast_to(editor, bias, DType::f32), rank)});
  return cast_to(editor, y, editor.type(node.outputs[0]));
}

}  // namespace ortx
