#include "registry/ops/onnx/pool.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "registry/ops/helpers/map_rows.h"
#include "registry/ops/onnx/reduce.h"

namespace ortx {
namespace {

// The taps of one window that lie in [low, high) along an axis.
struct TapRange {
  int64_t first;
  int64_t count;
};

TapRange taps_within(const Window& window, int64_t axis, int64_t output, int64_t low, int64_t high) {
  const int64_t start = window.position(axis, output, 0);
  const auto taps_before = [&](int64_t limit) {
    return limit <= start ? 0 : std::min(window.kernel[axis], (limit - start - 1) / window.dilations[axis] + 1);
  };
  return {taps_before(low), taps_before(high) - taps_before(low)};
}

// Calls visit(offset) for each element of the window at `output`, from `axis` on, in row-major order.
template <class Visit>
void for_each_tap(const Window& window, const Ints& output, const Visit& visit, int64_t axis = 0, int64_t offset = 0) {
  const TapRange taps = taps_within(window, axis, output[axis], 0, window.input[axis]);
  for (int64_t tap = taps.first; tap < taps.first + taps.count; ++tap) {
    const int64_t inner = offset * window.input[axis] + window.position(axis, output[axis], tap);
    if (axis + 1 == window.rank())
      visit(inner);
    else
      for_each_tap(window, output, visit, axis + 1, inner);
  }
}

double count_taps(const Window& window, const Ints& output, bool with_pads) {
  double count = 1;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t low = with_pads ? -window.pads_begin[axis] : Size(0);
    const int64_t high = window.input[axis] + (with_pads ? window.pads_end[axis] : Size(0));
    count *= static_cast<double>(taps_within(window, axis, output[axis], low, high).count);
  }
  return count;
}

int64_t first_maximum(const Window& window, const Ints& output, std::span<const double> plane) {
  int64_t best = -1;
  for_each_tap(window, output, [&](int64_t offset) {
    if (best < 0 || (!std::isnan(plane[best]) && !(plane[offset] <= plane[best]))) best = offset;
  });
  return best;
}

double lowest_value(DType type) {
  return type == DType::u8 ? 0 : type == DType::i8 ? INT8_MIN : -std::numeric_limits<double>::infinity();
}

// Puts each value back where MaxPool found it, among zeros. An index counts through the output's elements.
struct MaxUnpool {
  static constexpr std::string_view kName = "MaxUnpool";
  WindowAttributes window;

  static MaxUnpool bind(Attributes& attributes, int) { return {WindowAttributes::bind(attributes)}; }
  Traits traits() const { return {.shape_inputs = {2}}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }

  Shape natural_shape(const Shape& x) const {
    Window sizes = window.as_written(x, window.kernel_shape);
    for (int64_t axis = 0; axis < sizes.rank(); ++axis) sizes.output.push_back(sizes.transposed_size(axis));
    return sizes.output_shape(x[0], x[1]);
  }

  Shapes shapes(const Inputs& inputs) const {
    if (inputs.shape(1) != inputs.shape(0))
      throw ModelError("the indices are {}, but the values are {}", describe(inputs.shape(1)),
                       describe(inputs.shape(0)));
    const Shape natural = natural_shape(inputs.shape(0));
    element_count(natural);
    const Shape shape = inputs.has(2) ? inputs[2].sizes() : natural;
    if (!std::ranges::equal(shape, natural, std::ranges::greater_equal{}))
      throw ModelError("output_shape is {}, but must be at least {}", describe(shape), describe(natural));
    return {shape};
  }

  ValueIds decompose(Decomposer& graph) const {
    const Tensor& x = graph.inputs()[0];
    const Shape shape = shapes(graph.inputs())[0];
    const ValueId zeros = graph.add("Expand", {graph.scalar(x.type(), 0), graph.ints({element_count(shape)})});
    const auto flat = [&](size_t i) { return graph.reshape(graph.input(i), {x.size()}); };
    return {graph.reshape(graph.add("ScatterElements", {zeros, flat(1), flat(0)}), shape)};
  }
};

}  // namespace

Pool Pool::bind(std::string_view name, Attributes& attributes, int version) {
  Pool op{.window = WindowAttributes::bind(attributes)};
  op.window.ceil_mode = attributes.flag("ceil_mode");
  if (name == "MaxPool") {
    op.column_major_indices = attributes.flag("storage_order");
  } else if (name == "AveragePool") {
    op.pooling = Pooling::average;
    op.count_include_pad = attributes.flag("count_include_pad");
    // ONNX's tests count the overhang of a dilated window. PyTorch, which has no dilations here, leaves it out.
    op.window.pads_overhang =
        op.count_include_pad && std::ranges::any_of(op.window.dilations, [](int64_t step) { return step > 1; });
  } else {
    op.pooling = Pooling::lp;
    op.p = bind_norm_order(attributes, version);
  }
  return op;
}

std::string_view Pool::name() const {
  return pooling == Pooling::max ? "MaxPool" : pooling == Pooling::average ? "AveragePool" : "LpPool";
}

Layout Pool::index_layout(const Window& resolved) const {
  Ints order = iota(resolved.rank());
  if (column_major_indices) std::ranges::reverse(order);
  return Layout::dense(resolved.input, order);
}

Shapes Pool::shapes(const Inputs& inputs) const {
  const Shape& x = inputs.shape(0);
  const Window resolved = window.resolve(x);
  const Shape shape = resolved.output_shape(x[0], x[1]);
  return {shape, shape};
}

void Pool::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  const Window resolved = window.resolve(x.shape());
  const Layout numbering = index_layout(resolved);
  Tensor y = outputs.has(0) ? outputs[0] : Tensor(x.type(), outputs.shape(1));
  map_rows(x, rows_from(x.shape(), 2), y, [&](int64_t plane, auto in, auto out) {
    Ints output(resolved.rank());
    for (int64_t i = 0; i < std::ssize(out); ++i, next_index(output, resolved.output)) {
      double sum = 0;
      if (pooling == Pooling::max) {
        const int64_t best = first_maximum(resolved, output, in);
        out[i] = best < 0 ? lowest_value(x.type()) : in[best];
        if (outputs.has(1))
          outputs[1].set(plane * std::ssize(out) + i,
                         best < 0 ? best : plane * std::ssize(in) + numbering.offset_of(best));
      } else if (pooling == Pooling::average) {
        for_each_tap(resolved, output, [&](int64_t offset) { sum += in[offset]; });
        out[i] = sum / std::max(count_taps(resolved, output, count_include_pad), 1.0);
      } else {
        for_each_tap(resolved, output, [&](int64_t offset) { sum += std::pow(std::abs(in[offset]), p); });
        out[i] = std::pow(sum, 1 / p);
      }
    }
  });
}

ORTX_OP(Pool, "MaxPool", {1, 8, 10, 11, 12, 22});
ORTX_OP(Pool, "AveragePool", {1, 7, 10, 11, 19, 22});
ORTX_OP(Pool, "LpPool", {1, 2, 11, 18, 22});
ORTX_OP(MaxUnpool, "MaxUnpool", {9, 11, 22});

}  // namespace ortx
