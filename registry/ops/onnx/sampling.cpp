#include "registry/ops/onnx/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/support/parallel.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/conv.h"

namespace ortx {
namespace {

struct Tap {
  int64_t index;
  double weight;
};
using Taps = std::vector<Tap>;

double reflect(double position, double low, double high) {
  const double span = high - low;
  if (span == 0) return low;
  const double phase = std::fmod(std::abs(position - low), 2 * span);
  return low + std::min(phase, 2 * span - phase);
}

// Keys' cubic convolution kernel, with a = -0.75.
double cubic_weight(double d) { return d <= 1 ? (1.25 * d - 2.25) * d * d + 1 : -0.75 * (((d - 5) * d + 8) * d - 4); }

// What one coordinate reads along an axis of `size` pixels. One that is not finite reads nothing.
Taps grid_taps(const GridSample& op, double position, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  const double margin = op.align_corners ? 0 : 0.5;
  if (!op.in_pixels) position = (position + 1) / 2 * (last + 2 * margin) - margin;
  if (op.padding == GridSample::Padding::border) position = std::clamp(position, -2.0, last + 2);
  if (!std::isfinite(position)) return {};
  if (op.mode == GridSample::Mode::nearest) position = std::nearbyint(position);
  const int reach = op.mode == GridSample::Mode::cubic ? 2 : 1;
  Taps taps;
  for (int k = 1 - reach; k <= (op.mode == GridSample::Mode::nearest ? 0 : reach); ++k) {
    double pixel = std::floor(position) + k;
    const double distance = std::abs(position - std::floor(position) - k);
    if (op.padding == GridSample::Padding::reflection) pixel = reflect(pixel, -margin, last + margin);
    if (op.padding != GridSample::Padding::zeros) pixel = std::clamp(pixel, 0.0, last);
    if (pixel >= 0 && pixel <= last)
      taps.push_back({static_cast<int64_t>(pixel), reach == 2 ? cubic_weight(distance) : 1 - distance});
  }
  return taps;
}

// The taps of two neighbouring axes as those of one.
Taps combine(const Taps& outer, const Taps& inner, int64_t inner_size) {
  Taps taps;
  for (const Tap& a : outer)
    for (const Tap& b : inner) taps.push_back({a.index * inner_size + b.index, a.weight * b.weight});
  return taps;
}

// The two taps of each sample in one bin along an axis. A sample beyond the image has weights of zero.
std::vector<Taps> bin_samples(const RoiAlign& op, double start, double end, int64_t bin, int64_t bins, int64_t size) {
  const double shift = op.half_pixel ? 0.5 : 0;
  const double extent = (end - start) * op.spatial_scale;
  const double step = (op.half_pixel ? extent : std::max(extent, 1.0)) / static_cast<double>(bins);
  // In single precision, as models were trained: a scale of 0.1f must not turn 2 samples into 3.
  const double count = op.sampling_ratio > 0 ? op.sampling_ratio : std::ceil(static_cast<float>(step));
  if (!(count <= RoiAlign::kMostSamples)) throw ModelError("{}", RoiAlign::kBadRegion);
  std::vector<Taps> samples;
  for (int k = 0; k < count; ++k) {
    const double position = start * op.spatial_scale - shift + (static_cast<double>(bin) + (k + 0.5) / count) * step;
    const bool inside = position >= -1 && position <= static_cast<double>(size);
    const double clamped = inside ? std::clamp<double>(position, 0, size - 1) : 0;
    const auto low = static_cast<int64_t>(clamped);
    const double rest = clamped - std::floor(clamped);
    samples.push_back(inside ? Taps{{low, 1 - rest}, {std::min(low + 1, size - 1), rest}} : Taps{});
  }
  return samples;
}

// The first pixel of one bin along an axis, and the one after its last.
std::array<int64_t, 2> bin_pixels(double scale, double start, double end, int64_t bin, int64_t bins, int64_t size) {
  const auto pixel = [&](double position) {
    return std::round(static_cast<double>(static_cast<float>(position * scale)));
  };
  const double extent = std::max(pixel(end) - pixel(start) + 1, 1.0);
  const auto edge = [&](int64_t k) { return static_cast<double>(k) * extent / static_cast<double>(bins); };
  const auto inside = [&](double position) { return position > 0 ? std::min<double>(position, size) : 0; };
  return {static_cast<int64_t>(inside(pixel(start) + std::floor(edge(bin)))),
          static_cast<int64_t>(inside(pixel(start) + std::ceil(edge(bin + 1))))};
}

Shapes region_shapes(const Inputs& inputs, int64_t region_size, const Ints& bins) {
  const Shape x = require_shape(inputs, 0, "X", Shape(4, kAnySize));
  require_at_least(1, std::min(x[2], x[3]), "the image's shorter side");
  return {{require_shape(inputs, 1, "rois", {kAnySize, region_size})[0], x[1], bins[0], bins[1]}};
}

// Calls body(region, row, column) for each bin of y, which is [regions, channels, rows, columns].
void for_each_bin(const Tensor& y, const std::function<void(int64_t, int64_t, int64_t)>& body) {
  if (y.size() == 0) return;
  const Shape& shape = y.shape();
  parallel_for(shape[0] * shape[2] * shape[3], 64, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i / shape[3] / shape[2], i / shape[3] % shape[2], i % shape[3]);
  });
}

struct AffineGrid {
  static constexpr std::string_view kName = "AffineGrid";
  bool align_corners;

  static AffineGrid bind(Attributes& attributes, int) { return {attributes.flag("align_corners")}; }
  Traits traits() const { return {.shape_inputs = {1}}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }

  // The pixel centres along one axis, in [-1, 1].
  Tensor centres(int64_t size, size_t later_axes) const {
    Shape shape(later_axes + 1, 1);
    shape[0] = size;
    Tensor values(DType::f64, shape);
    const auto span = static_cast<double>(align_corners ? std::max<int64_t>(size - 1, 1) : size);
    for (int64_t i = 0; i < size; ++i) values.set(i, static_cast<double>(2 * i + (align_corners ? 0 : 1)) / span - 1);
    return values;
  }
  // The terms cancel at the origin, so they are added in double.
  ValueIds decompose(Decomposer& graph) const {
    const Ints size = graph.inputs()[1].to<int64_t>();
    const int64_t rank = rank_of(size) - 2;
    if (rank != 2 && rank != 3) throw ModelError("size is {}, but must have 4 or 5 entries", describe(size));
    require_at_least(0, std::ranges::min(size), "the smallest size");
    require_shape(graph.inputs(), 0, "theta", {size[0], rank, rank + 1});
    Shape column_shape(rank + 2, 1);
    column_shape.front() = size[0];
    column_shape.back() = rank;
    const ValueId theta = graph.cast(graph.input(0), DType::f64);
    const auto column = [&](int64_t k) { return graph.reshape(graph.slice(theta, 2, k, k + 1), column_shape); };
    ValueId grid = column(rank);
    for (int64_t k = 0; k < rank; ++k) {
      const ValueId positions = graph.constant(centres(size[rank + 1 - k], k + 1));
      grid = graph.add("Add", {grid, graph.add("Mul", {column(k), positions})});
    }
    return {graph.cast(grid, graph.type(graph.input(0)))};
  }
};

// Samples each tap of each window at its shifted position, then multiplies by the filters.
struct DeformConv {
  static constexpr std::string_view kName = "DeformConv";
  Conv conv;
  int64_t offset_groups;

  static DeformConv bind(Attributes& attributes, int version) {
    return {Conv::bind(attributes, version),
            require_at_least(1, attributes.get<int64_t>("offset_group", 1), "offset_group")};
  }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }

  // Where the taps lie before they are shifted: [taps, spatial rank, outputs].
  static Tensor resting_positions(const Window& window, DType type) {
    Tensor positions(type, {window.taps(), window.rank(), element_count(window.output)});
    Ints tap(window.rank());
    Ints output(window.rank());
    for (int64_t i = 0; i < positions.size(); next_index(tap, window.kernel))
      for (int64_t axis = 0; axis < window.rank(); ++axis) do
          positions.set<int64_t>(i++, window.position(axis, output[axis], tap[axis]));
        while (next_index(output, window.output));
    return positions;
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape y = conv.shapes(Tensors{inputs[0], inputs[1]})[0];
    const Window window = conv.resolve(inputs.shape(0), inputs.shape(1));
    const int64_t batch = y[0];
    const int64_t channels = inputs.shape(0)[1];
    const int64_t taps = window.taps();
    const int64_t points = element_count(window.output);
    const int64_t group_taps = checked_multiply(offset_groups, taps);
    require_shape(inputs, 2, "offset", window.output_shape(batch, checked_multiply(group_taps, window.rank())));
    check_optional_shape(inputs, 3, "B", {y[1]});
    check_optional_shape(inputs, 4, "mask", window.output_shape(batch, group_taps));
    if (element_count(y) == 0) return {zeros(graph, inputs[0].type(), y)};

    const auto input = [&](size_t i, const Shape& shape) {
      return inputs.has(i) ? graph.reshape(widened(graph, graph.input(i)), shape) : kNoValue;
    };
    const int64_t images = batch * offset_groups;
    const ValueId shifts = input(2, {images, taps, window.rank(), points});
    const ValueId positions = graph.add("Add", {shifts, graph.constant(resting_positions(window, graph.type(shifts)))});
    const ValueId grid = graph.slice(graph.transpose(positions, {0, 1, 3, 2}), 3, -1, INT64_MIN, -1);
    Shape image_shape = inputs.shape(0);
    image_shape[0] = images;
    image_shape[1] = divide_evenly(channels, offset_groups, "the number of channels");
    const ValueId samples = graph.add(make_op(GridSample{.in_pixels = true}), {input(0, image_shape), grid});
    const ValueId columns = with_optional(graph, "Mul", samples, input(4, {images, 1, taps, points}));

    const int64_t depth = channels / conv.group * taps;
    const int64_t filters = y[1] / conv.group;
    const ValueId sums = graph.add(
        "MatMul", {input(1, {conv.group, filters, depth}), graph.reshape(columns, {batch, conv.group, depth, points})});
    const ValueId biased = with_optional(graph, "Add", sums, input(3, {conv.group, filters, 1}));
    return {graph.cast(graph.reshape(biased, y), inputs[0].type())};
  }
};

}  // namespace

GridSample GridSample::bind(Attributes& attributes, int version) {
  return {version < 20 ? attributes.choice<Mode>("mode", {"bilinear", "nearest", "bicubic"})
                       : attributes.choice<Mode>("mode", {"linear", "nearest", "cubic"}),
          attributes.choice<Padding>("padding_mode", {"zeros", "border", "reflection"}),
          attributes.flag("align_corners")};
}

Shapes GridSample::shapes(const Inputs& inputs) const {
  const Shape& x = inputs.shape(0);
  const Ints sizes = spatial_sizes(x);
  if (mode != Mode::nearest && !kRealTypes.contains(inputs[0].type()))
    throw ModelError("X is {}, so the mode must be nearest", inputs[0].type());
  Shape grid(in_pixels ? inputs[1].rank() : rank_of(x), kAnySize);
  grid.front() = x[0];
  grid.back() = rank_of(sizes);
  Shape y = require_shape(inputs, 1, "grid", grid);
  y.pop_back();
  y.insert(y.begin() + 1, x[1]);
  if (element_count(y) > 0) require_at_least(1, std::ranges::min(sizes), "the image's shortest side");
  return {y};
}

void GridSample::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  Tensor& y = outputs[0];
  if (y.size() == 0) return;
  const Ints sizes = spatial_sizes(x.shape());
  const int64_t rank = rank_of(sizes);
  const int64_t pixels = element_count(sizes);
  const int64_t channels = x.shape()[1];
  const int64_t points = element_count(y.shape(), 2, y.rank());
  parallel_for(x.shape()[0] * points, 256, [&](int64_t begin, int64_t end) {
    for (int64_t point = begin; point < end; ++point) {
      Taps taps{{0, 1}};
      for (int64_t axis = 0; axis < rank; ++axis) {
        const auto position = inputs[1].at<double>((point + 1) * rank - 1 - axis);
        taps = combine(taps, grid_taps(*this, position, sizes[axis]), sizes[axis]);
      }
      for (int64_t plane = point / points * channels; plane < (point / points + 1) * channels; ++plane) {
        const int64_t target = plane * points + point % points;
        if (mode == Mode::nearest) {
          if (!taps.empty()) copy_elements(x, plane * pixels + taps[0].index, y, target);
          continue;
        }
        double sum = 0;
        for (const Tap& tap : taps) sum += tap.weight * x.at<double>(plane * pixels + tap.index);
        y.set(target, sum);
      }
    }
  });
}

RoiAlign RoiAlign::bind(Attributes& attributes, int version) {
  const auto bins = [&](std::string_view name) { return require_at_least(1, attributes.get<int64_t>(name, 1), name); };
  return {
      {bins("output_height"), bins("output_width")},
      attributes.choice<bool>("mode", {"avg", "max"}),
      version >= 16 && !attributes.choice<bool>("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}),
      require_at_least(0, attributes.get<int64_t>("sampling_ratio", 0), "sampling_ratio"),
      attributes.get<double>("spatial_scale", 1)};
}

Shapes RoiAlign::shapes(const Inputs& inputs) const {
  const Shapes shapes = region_shapes(inputs, 4, bins);
  require_shape(inputs, 2, "batch_indices", {shapes[0][0]});
  return shapes;
}

void RoiAlign::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  const Shape& shape = x.shape();
  for_each_bin(outputs[0], [&](int64_t region, int64_t row, int64_t column) {
    const auto image = inputs[2].at<int64_t>(region);
    if (image < 0 || image >= shape[0]) throw ModelError("{}", kBadRegion);
    const Doubles corners = inputs[1].row(region).to<double>();
    const std::vector<Taps> down = bin_samples(*this, corners[1], corners[3], row, bins[0], shape[2]);
    const std::vector<Taps> across = bin_samples(*this, corners[0], corners[2], column, bins[1], shape[3]);
    if (down.empty() || across.empty()) return;
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const int64_t first_row = (image * shape[1] + channel) * shape[2];
      double sum = 0;
      double peak = -HUGE_VAL;  // ONNX's tests take it over the weighted corners, not over their sums.
      for (const Taps& rows : down)
        for (const Taps& columns : across) {
          if (rows.empty() || columns.empty()) peak = std::max(peak, 0.0);
          for (const Tap& a : rows)
            for (const Tap& b : columns) {
              const double term = a.weight * b.weight * x.at<double>((first_row + a.index) * shape[3] + b.index);
              sum += term;
              peak = std::max(peak, term);
            }
        }
      outputs[0].set(((region * shape[1] + channel) * bins[0] + row) * bins[1] + column,
                     takes_max ? peak : sum / static_cast<double>(down.size() * across.size()));
    }
  });
}

MaxRoiPool MaxRoiPool::bind(Attributes& attributes, int) {
  const Ints bins = attributes.require<Ints>("pooled_shape");
  if (bins.size() != 2 || std::ranges::min(bins) < 1)
    throw ModelError("pooled_shape is {}, but must be two positive sizes", describe(bins));
  return {bins, attributes.get<double>("spatial_scale", 1)};
}

Shapes MaxRoiPool::shapes(const Inputs& inputs) const { return region_shapes(inputs, 5, bins); }

void MaxRoiPool::reference(const Inputs& inputs, Outputs& outputs) const {
  const Shape& shape = inputs.shape(0);
  for_each_bin(outputs[0], [&](int64_t region, int64_t row, int64_t column) {
    const Doubles roi = inputs[1].row(region).to<double>();
    if (!(roi[0] >= 0 && roi[0] < static_cast<double>(shape[0]))) throw ModelError("{}", kBadRegion);
    const auto [top, bottom] = bin_pixels(spatial_scale, roi[2], roi[4], row, bins[0], shape[2]);
    const auto [left, right] = bin_pixels(spatial_scale, roi[1], roi[3], column, bins[1], shape[3]);
    if (top >= bottom || left >= right) return;
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const int64_t first_row = (static_cast<int64_t>(roi[0]) * shape[1] + channel) * shape[2];
      double peak = -HUGE_VAL;
      for (int64_t i = top; i < bottom; ++i)
        for (int64_t j = left; j < right; ++j)
          peak = std::max(peak, inputs[0].at<double>((first_row + i) * shape[3] + j));
      outputs[0].set(((region * shape[1] + channel) * bins[0] + row) * bins[1] + column, peak);
    }
  });
}

ORTX_OP(GridSample, "GridSample", {16, 20, 22});
ORTX_OP(AffineGrid, "AffineGrid", {20});
ORTX_OP(DeformConv, "DeformConv", {19, 22});
ORTX_OP(RoiAlign, "RoiAlign", {10, 16, 22});
ORTX_OP(MaxRoiPool, "MaxRoiPool", {1, 22});

}  // namespace ortx
