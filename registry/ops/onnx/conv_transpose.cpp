#include <algorithm>

#include "engine/support/limits.h"
#include "registry/ops/onnx/conv.h"

namespace ortx {
namespace {

// One axis as an ordinary convolution. The outputs that lie `phases` apart all use the same few taps, so each such
// phase gets filters of its own, and no zeros need to be put between the inputs.
struct Polyphase {
  int64_t phases;
  int64_t dilation;
  Tensor taps;  // [phases, length]: the weight that each tap uses, or the kernel's size for none.
  int64_t pad_begin;
  int64_t pad_end;
  Size skipped;  // How many of the interleaved results come before the first output.

  Polyphase(const Window& window, int64_t axis)
      : phases(window.input[axis] > 1 ? window.strides[axis] : 1), dilation(phases == 1 ? window.dilations[axis] : 1) {
    const int64_t kernel = window.kernel[axis];
    const int64_t spacing = window.dilations[axis] / dilation;
    const int64_t length = (kernel - 1) * spacing / phases + 1;
    const int64_t entries = checked_multiply(phases, length);
    check_allocation(checked_multiply(entries, sizeof(int64_t)),
                     [] { return "the filter, spread by strides and dilations,"; });
    Ints table(entries, kernel);
    for (int64_t k = 0; k < kernel; ++k) table[k * spacing % phases * length + length - 1 - k * spacing / phases] = k;
    taps = Tensor::of(DType::i64, {phases, length}, table);
    const int64_t reach = (length - 1) * dilation;
    const int64_t first = smaller(window.pads_begin[axis] / phases, reach);
    pad_begin = reach - first;
    pad_end = larger(ceil_div(window.pads_begin[axis] + window.output[axis], phases) - window.input[axis], 0);
    // A kernel must fit its padded input.
    pad_end = larger(pad_end, first + 1 - window.input[axis]);
    skipped = window.pads_begin[axis] - first * phases;
  }
};

Shape joined(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Ints sequence(int64_t first, int64_t count, int64_t step) {
  Ints values = iota(count);
  for (int64_t& value : values) value = first + value * step;
  return values;
}

// The filters of the ordinary convolution, ordered by group, then phase, then original filter.
ValueId phase_filters(Decomposer& graph, const std::vector<Polyphase>& axes, int64_t phases, int64_t group) {
  const Shape& original = graph.inputs().shape(1);
  const int64_t rank = std::ssize(axes);
  const Ints one_zero_after = joined({Ints(rank + 4, 0), Ints(rank, 1)});
  ValueId weights = graph.add("Pad", {graph.input(1), graph.ints(one_zero_after)});
  Shape split{group, original[0] / group, original[1]};
  Shape shape{checked_multiply(group * original[1], phases), original[0] / group};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Tensor& taps = axes[axis].taps;
    weights = graph.add("Gather", {weights, graph.constant(taps)}, {{"axis", 2 + 2 * axis}});
    split = joined({split, taps.shape()});
    shape.push_back(taps.shape()[1]);
  }
  const Ints order = joined({{0}, sequence(3, rank, 2), {2, 1}, sequence(4, rank, 2)});
  return graph.reshape(graph.transpose(graph.reshape(weights, split), order), shape);
}

// From [batch, group * phases... * filters, spatial...] to [batch, filters, spatial * phases...].
ValueId interleave(Decomposer& graph, ValueId y, const Ints& phases, int64_t group) {
  const Shape shape = graph.shape(y);
  const int64_t rank = rank_of(phases);
  const int64_t filters = graph.inputs().shape(1)[1];
  Ints order{0, 1, 2 + rank};
  Shape merged{shape[0], group * filters};
  for (int64_t axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {3 + rank + axis, 2 + axis});
    merged.push_back(shape[2 + axis] * phases[axis]);
  }
  y = graph.reshape(y, joined({{shape[0], group}, phases, {filters}, spatial_sizes(shape)}));
  if (rank > 1) return graph.reshape(graph.transpose(y, order), merged);
  // The planner takes only an image of two axes or more for one, and keeps its channels last.
  y = graph.reshape(graph.transpose(y, {0, 4, 2, 1, 3}), {merged[0], merged[2], merged[1]});
  return graph.transpose(y, {0, 2, 1});
}

}  // namespace

ConvTranspose ConvTranspose::bind(Attributes& attributes, int) {
  return {WindowAttributes::bind(attributes), bind_group(attributes), attributes.get<Ints>("output_padding", {}),
          attributes.get<Ints>("output_shape", {})};
}

Window ConvTranspose::resolve(const Inputs& inputs) const {
  Window result = window.as_written(inputs.shape(0), spatial_sizes(inputs.shape(1)));
  const int64_t rank = result.rank();
  // Some exporters write the batch and channel sizes too.
  Ints wanted = rank_of(output_shape) == rank + 2 ? Ints(spatial_sizes(output_shape)) : output_shape;
  if ((!wanted.empty() && rank_of(wanted) != rank) || (!output_padding.empty() && rank_of(output_padding) != rank))
    throw ModelError("output_shape is {} and output_padding is {}, but there are {} spatial axes",
                     describe(output_shape), describe(output_padding), rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t extra = output_padding.empty() ? 0 : output_padding[axis];
    if (extra < 0) throw ModelError("output_padding is {}, but cannot be negative", describe(output_padding));
    const bool sized = !wanted.empty() || window.pads_to_same();
    if (sized) result.pads_begin[axis] = result.pads_end[axis] = 0;
    const Size natural = checked_add(result.transposed_size(axis), extra);
    const Size size = !sized           ? natural
                      : wanted.empty() ? checked_multiply(result.input[axis], result.strides[axis])
                                       : Size(wanted[axis]);
    if (size < 0) throw ModelError("spatial axis {} of the output would have the size {}", axis, size);
    const Size excess = larger(natural - size, 0);
    result.pads_begin[axis] += window.auto_pad == AutoPad::same_upper ? excess / 2 : excess - excess / 2;
    checked_add(checked_add(size, result.pads_begin[axis]), result.strides[axis]);  // Bounds every position.
    result.output.push_back(size);
  }
  return result;
}

Shapes ConvTranspose::shapes(const Inputs& inputs) const {
  const Window resolved = resolve(inputs);
  const Shape& x = inputs.shape(0);
  const Shape& weights = inputs.shape(1);
  if (weights[0] != x[1] || x[1] % group != 0)
    throw ModelError("the input has {} channels, which does not fit weights of {} in {} groups", x[1],
                     describe(weights), group);
  const int64_t filters = checked_multiply(weights[1], group);
  check_bias(inputs, filters);
  return {resolved.output_shape(x[0], filters)};
}

void ConvTranspose::reference(const Inputs& inputs, Outputs& outputs) const {
  convolve(inputs, resolve(inputs), group, true, outputs[0]);
}

ValueIds ConvTranspose::decompose(Decomposer& graph) const {
  const Window resolved = resolve(graph.inputs());
  const int64_t rank = resolved.rank();
  const int64_t filters = graph.inputs().shape(1)[1];
  std::vector<Polyphase> axes;
  Conv conv{.window = {.pads = Ints(2 * rank)}, .group = group};
  Ints phases;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Polyphase& along = axes.emplace_back(resolved, axis);
    conv.window.pads[axis] = along.pad_begin;
    conv.window.pads[rank + axis] = along.pad_end;
    conv.window.dilations.push_back(along.dilation);
    phases.push_back(along.phases);
  }
  const int64_t phase_count = element_count(phases);
  ValueIds operands{graph.input(0), phase_filters(graph, axes, phase_count, group)};
  if (graph.inputs().has(2)) {
    const ValueId bias = graph.reshape(graph.input(2), {group, 1, filters});
    operands.push_back(
        graph.reshape(graph.add("Expand", {bias, graph.ints({1, phase_count, 1})}), {group * phase_count * filters}));
  }
  ValueId y = graph.add(make_op(conv), operands);
  if (phase_count > 1) y = interleave(graph, y, phases, group);
  for (int64_t axis = 0; axis < rank; ++axis)
    if (graph.shape(y)[2 + axis] != resolved.output[axis])
      y = graph.slice(y, 2 + axis, axes[axis].skipped, axes[axis].skipped + resolved.output[axis]);
  return {y};
}

ORTX_OP(ConvTranspose, "ConvTranspose", {1, 11, 22});

}  // namespace ortx
