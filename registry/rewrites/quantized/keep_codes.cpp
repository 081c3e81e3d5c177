// Work between a Dequantize and a Quantize that the codes can do themselves, so that 8-bit tensors stay 8-bit.
#include <cmath>

#include "registry/ops/onnx/gather.h"
#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/pool.h"
#include "registry/ops/onnx/reduce.h"
#include "registry/ops/onnx/resize.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

constexpr int kDeepest = 8;               // How many nodes a quantiser moves up.
constexpr int64_t kMostPoolTaps = 64;     // Up to this many, a thread sums a window on its own.
constexpr int64_t kMostSummed = 1 << 23;  // Codes whose sum surely fits int32.

// Each element of its result is one of its first input's, picked by place or by order.
bool only_picks(const Node& node) {
  if (node.outputs.size() != 1) return false;
  if (const auto* pool = node.op->as<Pool>()) return pool->pooling == Pooling::max;
  if (const auto* resize = node.op->as<Resize>())
    return resize->mode == Resize::Mode::nearest && resize->coordinates != Resize::Coordinates::tf_crop_and_resize;
  return false;
}

bool rearranges(const Node& node) { return node.op->as<Reshape>() || node.op->as<Transpose>(); }

// The codes that x came from, if quantising x gives them back.
std::optional<ValueId> original_codes(Editor& editor, const Quantizer& quantizer, ValueId x) {
  const std::optional<Codes> codes = codes_of(editor, x);
  const double scale = *editor.scalar(quantizer.scale);
  // Each code times the scale must keep enough digits, in x's type, to tell it from the next.
  const double limit = editor.type(x) == DType::f32 ? 1e30 : editor.type(x) == DType::f16 ? 256 : 0;
  const bool survives = scale < limit && scale > 1 / (64 * limit) && (is_integer(quantizer.type) || limit > 256);
  if (!codes || !survives || editor.type(codes->values) != quantizer.type || editor.scalar(codes->scale) != scale ||
      codes->zero_point != quantizer.zero_point || quantizer.type == DType::f8e5m2)  // Its infinities saturate.
    return std::nullopt;
  return codes->values;
}

// A quantiser with one positive scale keeps the order of values, so it may go before whatever only picks or moves them.
ValueId quantize_early(Editor& editor, const Quantizer& quantizer, ValueId x, int depth) {
  if (const std::optional<ValueId> codes = original_codes(editor, quantizer, x)) return *codes;
  const Node* node = editor.producer(x);
  if (!node || depth == kDeepest) return quantizer.apply(editor, x);
  const auto before = [&](ValueId source) { return quantize_early(editor, quantizer, source, depth + 1); };

  if (node->op->as<Concat>()) {
    ValueIds parts;
    for (const ValueId part : editor.matched(node)->inputs) parts.push_back(before(part));
    return editor.add(node->op, parts);
  }
  if (rearranges(*node) || (only_picks(*node) && is_integer(quantizer.type)))
    return with_source(editor, *node, before(node->inputs[0]));
  if (is_function(node, "Relu") && is_integer(quantizer.type)) {
    if (const std::optional<ValueId> codes = original_codes(editor, quantizer, editor.matched(node)->inputs[0])) {
      const ValueId zero = editor.constant(Tensor::scalar(quantizer.type, 0));
      return editor.add("Max", {*codes, quantizer.zero_point == kNoValue ? zero : quantizer.zero_point});
    }
  }
  // Dequantising after the views lets both steps share a kernel.
  if (const std::optional<Codes> codes = node->op->traits().is_view ? codes_of(editor, x) : std::nullopt) {
    const ValueId real = editor.add(dequantize_op(), {codes->values, codes->scale, codes->zero_point});
    return quantizer.apply(editor, cast_to(editor, real, editor.type(x)));
  }
  return quantizer.apply(editor, x);
}

std::optional<ValueId> move_quantizer_up(Editor& editor, const Node& node) {
  const std::optional<Quantizer> quantizer = Quantizer::match(editor, node);
  if (!quantizer || !(editor.scalar(quantizer->scale).value_or(0) > 0) || !editor.shape(quantizer->scale).empty() ||
      (quantizer->zero_point != kNoValue && !editor.scalar(quantizer->zero_point)))
    return std::nullopt;
  return quantize_early(editor, *quantizer, quantizer->x, 0);
}

// An embedding table stays in 8 bits, and only the rows that are picked are dequantised.
std::optional<ValueId> gather_codes(Editor& editor, const Node& node) {
  const std::optional<Codes> codes = codes_of(editor, node.inputs[0]);
  if (!codes || editor.depends_only_on_constants(node.inputs[1])) return std::nullopt;
  const int64_t rank = rank_of(editor.shape(codes->values));
  const int64_t later_axes = rank - 1 - normalize_axis(node.op->as<Gather>()->axis, rank);
  const auto picked = [&](ValueId parameter) -> std::optional<ValueId> {
    if (parameter == kNoValue || rank_of(editor.shape(parameter)) <= later_axes) return parameter;
    const Shape shape = editor.shape(parameter);
    if (rank_of(shape) != rank || shape[rank - 1 - later_axes] != editor.shape(codes->values)[rank - 1 - later_axes])
      return std::nullopt;
    return with_source(editor, node, parameter);
  };
  const std::optional<ValueId> scale = picked(codes->scale);
  const std::optional<ValueId> zero_point = picked(codes->zero_point);
  if (!scale || !zero_point) return std::nullopt;
  const ValueId real = editor.add(dequantize_op(), {with_source(editor, node, codes->values), *scale, *zero_point});
  return cast_to(editor, real, editor.type(node.outputs[0]));
}

// The window of an average that always divides by its number of taps.
std::optional<WindowAttributes> averaging_window(const Editor& editor, const Node& node, const Ints& axes) {
  const Shape x = editor.shape(node.inputs[0]);
  if (x.size() != 4) return std::nullopt;
  if (const auto* pool = node.op->as<Pool>()) {
    const Window window = pool->window.resolve(x);
    const bool pads = window.pads_begin != Shape{0, 0} || window.pads_end != Shape{0, 0};
    return pool->window.ceil_mode || (pads && !pool->count_include_pad) ? std::nullopt : std::optional(pool->window);
  }
  if (axes != Ints{2, 3} || !x[2].is_fixed() || !x[3].is_fixed()) return std::nullopt;
  return WindowAttributes{.kernel_shape = {x[2], x[3]}};
}

// An average of dequantised values is an exact sum of their codes, scaled once.
std::optional<ValueId> average_codes(Editor& editor, const Node& node) {
  const auto* pool = node.op->as<Pool>();
  const auto* reduce = node.op->as<Reduce>();
  if (pool ? pool->pooling != Pooling::average : reduce->reduction != Reduction::mean) return std::nullopt;
  const std::optional<Codes> codes = codes_of(editor, node.inputs[0]);
  if (!codes || !is_integer(editor.type(codes->values)) || !editor.scalar(codes->scale) ||
      !is_single(editor, codes->zero_point))
    return std::nullopt;
  const Shape x = editor.shape(codes->values);
  if (element_count(x) == 0) return std::nullopt;
  const Ints axes = reduce ? reduce->reduced_axes(editor.graph().operands(node.inputs)) : Ints{};
  const auto scaled = [&](ValueId sums, Size terms) {
    const ValueId count = cast_to(editor, editor.constant(Tensor::traced(DType::i64, {}, {terms})), DType::f32);
    const ValueId mean =
        editor.add("Mul", {cast_to(editor, sums, DType::f32), add_folded(editor, "Div", {codes->scale, count})});
    return editor.reshape(cast_to(editor, mean, editor.type(node.outputs[0])), editor.shape(node.outputs[0]));
  };

  // As a depthwise convolution, it has an epilogue for the requantising.
  const std::optional<WindowAttributes> window = averaging_window(editor, node, axes);
  if (window && element_count(window->kernel_shape) <= kMostPoolTaps) {
    const int64_t channels = x[1];
    const Shape shape{channels, 1, window->kernel_shape[0], window->kernel_shape[1]};
    const ValueId ones = editor.constant(Tensor::of(DType::i8, shape, Ints(element_count(shape), 1)));
    const QuantizedConv sum{{.window = *window, .group = channels}};
    return scaled(editor.add(make_op(sum), {codes->values, ones, codes->zero_point}), element_count(shape, 1, 4));
  }

  Size terms = 1;
  for (const int64_t axis : axes) terms *= x[axis];
  if (axes.empty() || terms > kMostSummed) return std::nullopt;
  const ValueId sums = editor.add(make_op(SumCodes{axes}), {codes->values});
  if (codes->zero_point == kNoValue) return scaled(sums, terms);
  const ValueId count = editor.constant(Tensor::traced(DType::i32, {}, {terms}));
  const ValueId zero_point = cast_to(editor, editor.reshape(codes->zero_point, {}), DType::i32);
  return scaled(editor.add("Sub", {sums, add_folded(editor, "Mul", {zero_point, count})}), terms);
}

}  // namespace

std::optional<ValueId> keep_codes(Editor& editor, const Node& node) {
  if (node.op->as<Gather>()) return gather_codes(editor, node);
  if (node.op->as<Pool>() || node.op->as<Reduce>()) return average_codes(editor, node);
  return move_quantizer_up(editor, node);
}

}  // namespace ortx
