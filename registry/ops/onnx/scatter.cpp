#include "registry/ops/onnx/scatter.h"

#include <algorithm>
#include <cmath>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/helpers/wide_form.h"
#include "registry/ops/onnx/gather.h"
#include "registry/ops/onnx/sorting.h"
#include "registry/ops/onnx/views.h"

namespace ortx {
namespace {

using Reduction = ScatterRows::Reduction;

template <class T>
T reduce(Reduction reduction, T old, T update) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (reduction) {
    case Reduction::add: return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(update));
    case Reduction::mul: return static_cast<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(update));
    case Reduction::max: return std::isnan(update) ? update : std::max(old, update);
    default: return std::isnan(update) ? update : std::min(old, update);
  }
}

// The mean of each element and its updates, from the operands of ScatterRows. Integers round down.
ValueId scatter_mean(Decomposer& graph, const ValueIds& operands) {
  const ValueId targets = operands[ScatterRows::kTargets];
  const DType type = graph.type(operands[ScatterRows::kData]);
  const DType wide = is_float(type) ? DType::f64 : type == DType::u64 ? type : DType::i64;
  const ValueId data = graph.cast(operands[ScatterRows::kData], wide);
  const ValueId updates = graph.cast(operands[ScatterRows::kUpdates], wide);
  const auto sums = [&](ValueId first, ValueId others) {
    return graph.add(make_op(ScatterRows{Reduction::add}), {first, targets, others, operands[ScatterRows::kOrder]});
  };
  const auto ones = [&](ValueId x) {
    return graph.add("Expand", {graph.scalar(wide, 1), graph.ints({graph.shape(x)[0], 1})});
  };
  const ValueId counts = sums(ones(data), ones(updates));
  if (is_float(type)) return graph.cast(graph.add("Div", {sums(data, updates), counts}), type);

  // Each term is divided first, so that no sum overflows.
  const ValueId update_counts = graph.add("Gather", {counts, targets});
  const auto sums_of = [&](std::string_view op, const std::vector<Attribute>& attributes) {
    return sums(graph.add(op, {data, counts}, attributes), graph.add(op, {updates, update_counts}, attributes));
  };
  const ValueId rest = sums_of("Mod", {{"fmod", 1}});
  const ValueId carry = graph.add("Div", {graph.add("Sub", {rest, graph.add("Mod", {rest, counts})}), counts});
  return graph.cast(graph.add("Add", {sums_of("Div", {}), carry}), type);
}

// Scatter, ScatterElements and ScatterND.
struct Scatter {
  std::string_view name;
  std::optional<int64_t> axis;
  Reduction reduction;
  bool averages;  // The reduction is then `add`.

  static Scatter bind(std::string_view name, Attributes& attributes, int version) {
    const bool averages = version >= 29 && attributes.find<std::string>("reduction") == "mean";
    return {name, name == "ScatterND" ? std::nullopt : std::optional(attributes.get<int64_t>("axis", 0)),
            averages ? Reduction::add : attributes.choice<Reduction>("reduction", {"none", "add", "mul", "max", "min"}),
            averages};
  }
  Types types(const Types& inputs) const {
    if (averages && type_of(inputs, 0).element == DType::boolean) throw ModelError("booleans have no mean");
    if (reduction != Reduction::none && !kRealTypes.contains(type_of(inputs, 0).element))
      throw UnsupportedError("a reduction needs real numbers, but the data is {}", inputs[0]);
    return {type_of(inputs, 0)};
  }
  Shapes shapes(const Inputs& inputs) const {
    if (axis) check_element_indices(inputs.shape(0), inputs.shape(1), *axis);
    require_shape(inputs, 2, "updates",
                  axis ? inputs.shape(1) : picked_slices_shape(inputs.shape(0), inputs.shape(1), 0));
    if (inputs[0].size() == 0 && inputs[2].size() > 0)
      throw ModelError("every index is out of range for the empty {}", describe(inputs[0]));
    return {inputs.shape(0)};
  }

  ValueIds decompose(Decomposer& graph) const {
    const Shape shape = shapes(graph.inputs())[0];
    if (graph.inputs()[2].size() == 0) return {graph.input(0)};
    const Size width = axis ? Size(1) : element_count(shape, graph.inputs().shape(1).back(), rank_of(shape));
    const ValueId targets = graph.add(make_op(ScatterTargets{shape, axis}), {graph.input(1)});
    // Replacing needs no sort, unless there are too many updates to number in 32 bits.
    const bool sorts = reduction != Reduction::none || graph.shape(targets)[0] > INT32_MAX;
    const ValueId order = sorts ? graph.add(make_op(ArgSort{}), {graph.reshape(targets, {1, -1, 1})}) : kNoValue;
    const ValueIds operands{graph.reshape(graph.input(0), {-1, width}), targets,
                            graph.reshape(graph.input(2), {-1, width}), order};
    const ValueId rows =
        averages ? scatter_mean(graph, operands) : graph.add(make_op(ScatterRows{reduction}), operands);
    return {graph.reshape(rows, shape)};
  }
  bool operator==(const Scatter&) const = default;
};

}  // namespace

void ScatterTargets::reference(const Inputs& inputs, Outputs& outputs) const {
  outputs[0].assign(axis ? element_offsets(data, inputs[0], *axis) : slice_offsets(data, inputs[0], 0));
}

void ScatterRows::reference(const Inputs& inputs, Outputs& outputs) const {
  const Ints targets = inputs[kTargets].to<int64_t>();
  const int64_t width = inputs.shape(kData)[1];
  if (reduction == Reduction::none) {
    copy_elements(inputs[kData], 0, outputs[0], 0, outputs[0].size());
    for (int64_t i = 0; i < std::ssize(targets); ++i)
      copy_elements(inputs[kUpdates], i * width, outputs[0], targets[i] * width, width);
    return;
  }
  with_wide_form(outputs[0].type(), [&]<class T>(T) {
    std::vector<T> data = inputs[kData].to<T>();
    for (int64_t i = 0; i < inputs[kUpdates].size(); ++i) {
      T& element = data[targets[i / width] * width + i % width];
      element = reduce(reduction, element, inputs[kUpdates].at<T>(i));
    }
    outputs[0].assign(data);
  });
}

Shapes TensorScatter::shapes(const Inputs& inputs) const {
  const Shape& cache = inputs.shape(0);
  const int64_t along = normalize_axis(axis, rank_of(cache));
  if (along == 0) throw ModelError("axis {} is the batch axis of {}, but must be a later one", axis, describe(cache));
  Shape expected = cache;
  expected[along] = kAnySize;
  if (require_shape(inputs, 1, "update", expected)[along] > cache[along])
    throw ModelError("the update {} is longer than the cache {}", describe(inputs.shape(1)), describe(cache));
  check_optional_shape(inputs, 2, "write_indices", {cache[0]});
  return {cache};
}

void TensorScatter::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const Rows cache = rows_along(inputs.shape(0), axis);
  const int64_t steps = rows_along(inputs.shape(1), axis).length;
  copy_elements(inputs[0], 0, outputs[0], 0, outputs[0].size());
  for (int64_t outer = 0; outer < cache.outer; ++outer) {
    const int64_t start = inputs.has(2) ? inputs[2].at<int64_t>(outer / (cache.outer / inputs[2].size())) : 0;
    if (!circular && (start < 0 || start > cache.length - steps))
      throw ModelError("write index {} is out of range for {} steps in a cache of {}", start, steps, cache.length);
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t place = (start % cache.length + cache.length + step) % cache.length;
      copy_elements(inputs[1], (outer * steps + step) * cache.inner, outputs[0],
                    (outer * cache.length + place) * cache.inner, cache.inner);
    }
  }
}

Types Col2Im::types(const Types& inputs) {
  if (!kRealTypes.contains(type_of(inputs, 0).element))
    throw UnsupportedError("adding up blocks needs real numbers, but the input is {}", inputs[0]);
  return {inputs[0]};
}

Window Col2Im::window(const Inputs& inputs) const {
  Shape image = int_list(inputs, 1);
  element_count(image);  // Throws for a negative size.
  image.insert(image.begin(), {1, 1});
  return attributes.resolve(image, int_list(inputs, 2));
}

Shapes Col2Im::shapes(const Inputs& inputs) const {
  const Window blocks = window(inputs);
  const Shape columns = require_shape(inputs, 0, "input", {kAnySize, kAnySize, element_count(blocks.output)});
  if (columns[1] % blocks.taps() != 0)
    throw ModelError("axis 1 of {} must be a multiple of the {} elements of a block", describe(columns), blocks.taps());
  Shape image = blocks.input;
  image.insert(image.begin(), {columns[0], columns[1] / blocks.taps()});
  return {image};
}

void Col2Im::reference(const Inputs& inputs, Outputs& outputs) const {
  const Window blocks = window(inputs);
  const int64_t count = inputs.shape(0)[2];
  with_wrapping_form(outputs[0].type(), [&]<class T>(T) {
    std::vector<T> sums(outputs[0].size());
    Ints block(blocks.rank());
    Ints tap(blocks.rank());
    for (int64_t i = 0; i < inputs[0].size(); ++i) {
      int64_t pixel = i / count / blocks.taps();
      for (int64_t axis = 0; axis < blocks.rank() && pixel >= 0; ++axis) {
        const int64_t place = blocks.position(axis, block[axis], tap[axis]);
        pixel = place >= 0 && place < blocks.input[axis] ? pixel * blocks.input[axis] + place : Size(-1);
      }
      if (pixel >= 0) sums[pixel] += inputs[0].at<T>(i);
      if (!next_index(block, blocks.output)) next_index(tap, blocks.kernel);
    }
    outputs[0].assign(sums);
  });
}

ORTX_OP(Scatter, "Scatter", {9, 11});
ORTX_OP(Scatter, "ScatterElements", {11, 13, 16, 18, 29});
ORTX_OP(Scatter, "ScatterND", {11, 13, 16, 18, 29});
ORTX_OP(TensorScatter, "TensorScatter", {24});
ORTX_OP(Col2Im, "Col2Im", {18});

}  // namespace ortx
