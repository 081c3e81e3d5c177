#include "registry/ops/onnx/movement.h"

#include <algorithm>

#include "registry/ops/onnx/views.h"

namespace ortx {
namespace {

// Which kept element lands at `place` of a padded axis, if any does.
std::optional<int64_t> pad_source(Pad::Mode mode, const Pad::Axis& axis, int64_t place) {
  const int64_t i = place - axis.before;
  if (i >= 0 && i < axis.kept) return i;
  switch (mode) {
    case Pad::Mode::edge: return i < 0 ? Size(0) : axis.kept - 1;
    case Pad::Mode::wrap: return (i % axis.kept + axis.kept) % axis.kept;
    case Pad::Mode::reflect: {
      if (axis.kept == 1) return 0;
      const int64_t bounces = std::abs(i) / (axis.kept - 1);
      const int64_t rest = std::abs(i) % (axis.kept - 1);
      return bounces % 2 == 0 ? Size(rest) : axis.kept - 1 - rest;
    }
    default: return std::nullopt;
  }
}

int64_t bind_block(Attributes& attributes) {
  const auto block = attributes.require<int64_t>("blocksize");
  if (block < 1) throw ModelError("blocksize must be positive, but is {}", block);
  return block;
}

const Shape& image_shape(const Tensor& image) {
  if (image.rank() != 4) throw ModelError("expected [N,C,H,W], but found {}", describe(image));
  return image.shape();
}

// Calls move(i, j) for each element i of an image, with its place j where the blocks are stacked as channels.
template <class Move>
void pair_space_with_depth(const Shape& image, int64_t block, DepthToSpace::Mode mode, const Move& move) {
  const int64_t channels = image[1];
  const int64_t height = image[2] / block;
  const int64_t width = image[3] / block;
  Ints at(4);
  for (int64_t i = 0, size = element_count(image); i < size; ++i, next_index(at, image)) {
    const int64_t within = at[2] % block * block + at[3] % block;
    const int64_t depth = mode == DepthToSpace::Mode::dcr ? within * channels + at[1] : at[1] * block * block + within;
    move(i, ((at[0] * channels * block * block + depth) * height + at[2] / block) * width + at[3] / block);
  }
}

struct Tile {
  static constexpr std::string_view kName = "Tile";
  bool has_axis;  // Version 1 repeats along the one axis that its third input names.

  static Tile bind(Attributes&, int version) { return {version < 6}; }
  static Traits traits() { return {.shape_inputs = {1, 2}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }

  Shape repeats(const Inputs& inputs) const {
    Shape result = has_axis ? Shape(inputs[0].rank(), 1) : size_list(inputs, 1);
    if (has_axis) result[normalize_axis(inputs[2].item<int64_t>(), inputs[0].rank())] = inputs[1].item<int64_t>();
    if (rank_of(result) != inputs[0].rank() || std::ranges::any_of(result, [](Size n) { return n < 0; }))
      throw ModelError("repeats is {}, but must be a count for each axis of {}", describe(result), describe(inputs[0]));
    return result;
  }
  Shapes shapes(const Inputs& inputs) const {
    Shape result = repeats(inputs);
    std::ranges::transform(result, inputs.shape(0), result.begin(), checked_product);
    return {result};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Shape counts = repeats(graph.inputs());
    Shape spaced;
    Shape repeated;
    for (size_t axis = 0; axis < counts.size(); ++axis) {
      const Size size = graph.inputs().shape(0)[axis];
      spaced.insert(spaced.end(), {1, size});
      repeated.insert(repeated.end(), {counts[axis], size});
    }
    const ValueId copies = graph.add("Expand", {graph.reshape(graph.input(0), spaced), graph.ints(repeated)});
    return {graph.reshape(copies, shapes(graph.inputs())[0])};
  }
  bool operator==(const Tile&) const = default;
};

struct CenterCropPad {
  static constexpr std::string_view kName = "CenterCropPad";
  std::optional<Ints> axes;

  static CenterCropPad bind(Attributes& attributes, int) { return {attributes.find<Ints>("axes")}; }
  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }

  Shapes shapes(const Inputs& inputs) const {
    Shape result = inputs.shape(0);
    const Ints named = axes ? normalize_axes(*axes, rank_of(result)) : iota(rank_of(result));
    const Ints sizes = int_list(inputs, 1);
    if (sizes.size() != named.size())
      throw ModelError("shape is {}, but there are {} axes to size", describe(sizes), named.size());
    element_count(sizes);  // Throws for a negative size.
    for (size_t i = 0; i < named.size(); ++i) result[named[i]] = sizes[i];
    return {result};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Shape wanted = shapes(graph.inputs())[0];
    Ints pads(2 * wanted.size());
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      const int64_t growth = wanted[axis] - graph.inputs().shape(0)[axis];
      pads[axis] = growth / 2;  // An odd element is added or dropped at the end.
      pads[wanted.size() + axis] = growth - growth / 2;
    }
    return {graph.add("Pad", {graph.input(0), graph.ints(pads)})};
  }
};

}  // namespace

Shapes Concat::shapes(const Inputs& inputs) const {
  Shape result = inputs.shape(0);
  const int64_t along = normalize_axis(axis, rank_of(result));
  for (size_t i = 1; i < inputs.size(); ++i) {
    Shape expected = result;
    if (inputs[i].rank() == rank_of(result)) expected[along] = inputs.shape(i)[along];
    if (inputs.shape(i) != expected || inputs[i].type() != inputs[0].type())
      throw ModelError("cannot join {} with {} along axis {}", describe(inputs[0]), describe(inputs[i]), axis);
    result[along] = checked_add(result[along], expected[along]);
  }
  return {result};
}

void Concat::reference(const Inputs& inputs, Outputs& outputs) const {
  const Layout whole = Layout::dense(outputs.shape(0));
  const int64_t along = normalize_axis(axis, whole.rank());
  int64_t start = 0;
  for (const Tensor& part : inputs.all()) {
    copy_strided(part, Layout::dense(part.shape()), outputs[0], whole.sliced(along, start, part.shape()[along]));
    start += part.shape()[along];
  }
}

Pad Pad::bind(Attributes& attributes, int version) {
  const auto mode = attributes.choice<Mode>("mode", {"constant", "reflect", "edge", "wrap"});
  if (version >= 11) return {mode};
  return {mode, attributes.require<Ints>(version == 1 ? "paddings" : "pads"), attributes.get<double>("value", 0)};
}

Shape Pad::pads(const Inputs& inputs) const {
  const int64_t rank = inputs[0].rank();
  const Ints named = inputs.has(3) ? normalize_axes(int_list(inputs, 3), rank) : iota(rank);
  const Shape given = fixed_pads              ? Shape(*fixed_pads)
                      : inputs[1].is_traced() ? inputs[1].sizes()
                                              : Shape(inputs[1].to<int64_t>());
  if (given.size() != 2 * named.size())
    throw ModelError("pads has {} entries, but {} axes need {}", given.size(), named.size(), 2 * named.size());
  Shape result(2 * rank);
  for (size_t i = 0; i < named.size(); ++i) {
    result[named[i]] = given[i];
    result[rank + named[i]] = given[named.size() + i];
  }
  return result;
}

Tensor Pad::value(const Inputs& inputs) const {
  if (fixed_pads) return Tensor::scalar(inputs[0].type(), fixed_value);
  if (!inputs.has(2) || inputs[2].size() == 0 || mode != Mode::constant) return {inputs[0].type(), {}};
  if (inputs[2].size() != 1) throw ModelError("constant_value must be a single value, but is {}", describe(inputs[2]));
  return inputs[2];
}

std::vector<Pad::Axis> Pad::axes(const Inputs& inputs) const {
  const Shape amounts = pads(inputs);
  std::vector<Axis> result;
  for (int64_t axis = 0, rank = inputs[0].rank(); axis < rank; ++axis) {
    const Size length = inputs.shape(0)[axis];
    const Size before = amounts[axis];
    const Size after = amounts[rank + axis];
    const Size size = checked_add(checked_add(length, before), after);
    if (size < 0)
      throw ModelError("pads {} and {} crop more than the {} elements of axis {}", before, after, length, axis);
    const Size first = -larger(smaller(before, 0), -length);
    const Size kept = larger(length + smaller(after, 0), first) - first;
    if (mode != Mode::constant && kept == 0 && size > 0)
      throw ModelError("axis {} of {} has no element left to repeat", axis, describe(inputs.shape(0)));
    result.push_back({first, kept, larger(before, 0), size});
  }
  return result;
}

Shapes Pad::shapes(const Inputs& inputs) const {
  value(inputs);  // Checks it.
  Shape result;
  for (const Axis& axis : axes(inputs)) result.push_back(axis.size);
  return {result};
}

void Pad::reference(const Inputs& inputs, Outputs& outputs) const {
  const std::vector<Axis> padded = axes(inputs);
  const Tensor filler = value(inputs);
  const Ints strides = Layout::dense(inputs.shape(0)).strides;
  Ints at(padded.size());
  for (int64_t i = 0; i < outputs[0].size(); ++i, next_index(at, outputs.shape(0))) {
    std::optional<int64_t> offset = 0;
    for (size_t axis = 0; offset && axis < at.size(); ++axis) {
      const std::optional<int64_t> source = pad_source(mode, padded[axis], at[axis]);
      offset = source ? std::optional(*offset + (padded[axis].first_kept + *source) * strides[axis]) : std::nullopt;
    }
    copy_elements(offset ? inputs[0] : filler, offset.value_or(0), outputs[0], i);
  }
}

SpaceToDepth SpaceToDepth::bind(Attributes& attributes, int version) {
  return {bind_block(attributes),
          version >= 28 ? attributes.choice<BlockOrder>("mode", {"DCR", "CRD"}) : BlockOrder::dcr};
}

Shapes SpaceToDepth::shapes(const Inputs& inputs) const {
  const Shape& x = image_shape(inputs[0]);
  if (x[2] % block != 0 || x[3] % block != 0)
    throw ModelError("the height and width of {} must be multiples of the block size {}", describe(x), block);
  return {{x[0], checked_multiply(x[1], checked_multiply(block, block)), x[2] / block, x[3] / block}};
}

void SpaceToDepth::reference(const Inputs& inputs, Outputs& outputs) const {
  pair_space_with_depth(inputs.shape(0), block, mode,
                        [&](int64_t space, int64_t depth) { copy_elements(inputs[0], space, outputs[0], depth); });
}

DepthToSpace DepthToSpace::bind(Attributes& attributes, int) {
  return {bind_block(attributes), attributes.choice<Mode>("mode", {"DCR", "CRD"})};
}

Shapes DepthToSpace::shapes(const Inputs& inputs) const {
  const Shape& x = image_shape(inputs[0]);
  const int64_t area = checked_multiply(block, block);
  if (x[1] % area != 0)
    throw ModelError("the channels of {} must be a multiple of {}, the block size squared", describe(x), area);
  return {{x[0], x[1] / area, checked_multiply(x[2], block), checked_multiply(x[3], block)}};
}

void DepthToSpace::reference(const Inputs& inputs, Outputs& outputs) const {
  pair_space_with_depth(outputs.shape(0), block, mode,
                        [&](int64_t space, int64_t depth) { copy_elements(inputs[0], depth, outputs[0], space); });
}

Shapes Trilu::shapes(const Inputs& inputs) {
  if (inputs[0].rank() < 2) throw ModelError("expected a batch of matrices, but found {}", describe(inputs[0]));
  if (inputs.has(1) && inputs[1].size() != 1)
    throw ModelError("k must be a single value, but is {}", describe(inputs[1]));
  return {inputs.shape(0)};
}

void Trilu::reference(const Inputs& inputs, Outputs& outputs) const {
  const Rows rows = rows_along(inputs.shape(0), -2);
  const int64_t k = inputs.has(1) ? inputs[1].item<int64_t>() : 0;
  for (int64_t i = 0; i < inputs[0].size(); ++i) {
    const int64_t diagonal = i % rows.inner - i / rows.inner % rows.length;
    if (upper ? diagonal >= k : diagonal <= k) copy_elements(inputs[0], i, outputs[0], i);
  }
}

ReverseSequence ReverseSequence::bind(Attributes& attributes, int) {
  const auto time = attributes.get<int64_t>("time_axis", 0);
  const auto batch = attributes.get<int64_t>("batch_axis", 1);
  if (std::min(time, batch) != 0 || std::max(time, batch) != 1)
    throw ModelError("time_axis and batch_axis must be 0 and 1 in either order, but are {} and {}", time, batch);
  return {time};
}

Shapes ReverseSequence::shapes(const Inputs& inputs) const {
  if (inputs[0].rank() < 2 || inputs.shape(1) != Shape{inputs.shape(0)[1 - time_axis]})
    throw ModelError("sequence_lens is {}, but must have one length for each batch entry of {}", describe(inputs[1]),
                     describe(inputs[0]));
  return {inputs.shape(0)};
}

void ReverseSequence::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const Layout layout = Layout::dense(inputs.shape(0));
  const int64_t steps = layout.shape[time_axis];
  for (int64_t batch = 0; batch < inputs[1].size(); ++batch) {
    const auto length = inputs[1].at<int64_t>(batch);
    if (length < 0 || length > steps)
      throw ModelError("sequence length {} is out of range for {} steps", length, steps);
    const auto place = [&](int64_t t) { return batch * layout.strides[1 - time_axis] + t * layout.strides[time_axis]; };
    for (int64_t t = 0; t < steps; ++t)
      copy_elements(inputs[0], place(t < length ? length - 1 - t : t), outputs[0], place(t), layout.strides[1]);
  }
}

ORTX_OP(Concat, "Concat", {1, 4, 11, 13});
ORTX_OP(Pad, "Pad", {1, 2, 11, 13, 18, 19, 21, 23, 24, 25});
ORTX_OP(SpaceToDepth, "SpaceToDepth", {1, 13, 28});
ORTX_OP(DepthToSpace, "DepthToSpace", {1, 11, 13, 28});
ORTX_OP(Tile, "Tile", {1, 6, 13});
ORTX_OP(CenterCropPad, "CenterCropPad", {18});
ORTX_OP(Trilu, "Trilu", {14});
ORTX_OP(ReverseSequence, "ReverseSequence", {10, 28});

}  // namespace ortx
