#include "registry/ops/onnx/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "engine/support/limits.h"
#include "registry/ops/helpers/map_rows.h"

namespace ortx {
namespace {

using Coordinates = Resize::Coordinates;

// One axis's sizes. Its scale is `length / input`.
struct Stretch {
  int64_t input = 0;
  int64_t output = 0;
  double length = 0;  // The output's size before rounding.
  bool from_scales = false;
  double start = 0;  // The region of interest.
  double end = 1;

  double scale() const { return length / static_cast<double>(input); }
  bool is_identity() const { return output == input && length == static_cast<double>(input) && start == 0 && end == 1; }
};

Doubles optional_list(const Inputs& inputs, size_t i, std::string_view name, size_t count) {
  if (!inputs.has(i) || inputs[i].size() == 0) return {};
  if (inputs[i].size() != count) throw ModelError("{} is {}, but needs {} entries", name, describe(inputs[i]), count);
  return inputs[i].to<double>();
}

int64_t to_size(double size) {
  if (!(size >= 0 && size < 0x1p53)) throw ModelError("cannot resize an axis to the size {}", size);
  return static_cast<int64_t>(size);
}

void apply_scale(Stretch& stretch, double scale) {
  if (!(scale > 0)) throw ModelError("a scale is {}, but must be positive", scale);
  stretch.length = scale * static_cast<double>(stretch.input);
  // As in ONNX's shape inference, the product is a float32: 10 * 0.7f is 7.
  stretch.output = to_size(stretch.length < 0x1p24 ? static_cast<float>(stretch.length) : stretch.length);
  stretch.from_scales = true;
}

void apply_sizes(std::vector<Stretch>& stretches, const Ints& axes, const Doubles& sizes, Resize::Aspect aspect) {
  Doubles scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& stretch = stretches[axes[i]];
    stretch.output = to_size(stretch.length = sizes[i]);
    if (stretch.input == 0 && stretch.output > 0)
      throw ModelError("axis {} is empty, and cannot be resized to {}", axes[i], stretch.output);
    if (stretch.input > 0) scales.push_back(stretch.scale());
  }
  if (aspect == Resize::Aspect::stretch || scales.empty()) return;
  const double scale = aspect == Resize::Aspect::not_larger ? std::ranges::min(scales) : std::ranges::max(scales);
  for (const int64_t axis : axes) {
    Stretch& stretch = stretches[axis];
    stretch.length = scale * static_cast<double>(stretch.input);
    stretch.output = to_size(stretch.length + 0.5);
  }
}

std::vector<Stretch> stretches_of(const Resize& op, const Inputs& inputs) {
  const Shape& x = inputs.shape(0);
  const Ints axes = op.axes.empty() ? iota(rank_of(x)) : normalize_axes(op.axes, rank_of(x));
  const bool crops = op.coordinates == Coordinates::tf_crop_and_resize;
  const Doubles region = crops ? optional_list(inputs, 1, "roi", 2 * axes.size()) : Doubles{};
  const Doubles scales =
      op.fixed_scales.empty() ? optional_list(inputs, op.scales_input, "scales", axes.size()) : op.fixed_scales;
  const Doubles sizes = optional_list(inputs, 3, "sizes", axes.size());
  if (scales.size() + sizes.size() != axes.size())
    throw ModelError("expected either {0} scales or {0} sizes, but found {1} and {2}", axes.size(), scales.size(),
                     sizes.size());
  std::vector<Stretch> stretches;
  for (const int64_t size : x) stretches.push_back({size, size, static_cast<double>(size)});
  for (size_t i = 0; i < scales.size(); ++i) apply_scale(stretches[axes[i]], scales[i]);
  if (!sizes.empty()) apply_sizes(stretches, axes, sizes, op.aspect);
  for (size_t i = 0; i < region.size() / 2; ++i) {
    stretches[axes[i]].start = region[i];
    stretches[axes[i]].end = region[axes.size() + i];
  }
  return stretches;
}

// Each formula multiplies before it divides, so that a position that is a whole or half number comes out exact.
double source_position(Coordinates coordinates, const Stretch& stretch, int64_t output) {
  const auto o = static_cast<double>(output);
  const auto input = static_cast<double>(stretch.input);
  const double centre = (o + 0.5) * input / stretch.length;
  switch (coordinates) {
    case Coordinates::half_pixel: return centre - 0.5;
    case Coordinates::half_pixel_symmetric:
      return input / 2 * (1 - static_cast<double>(stretch.output) / stretch.length) + centre - 0.5;
    case Coordinates::pytorch_half_pixel: return stretch.output > 1 ? centre - 0.5 : 0;
    case Coordinates::align_corners:
      return stretch.output > 1 ? o * (input - 1) / static_cast<double>(stretch.output - 1) : 0;
    case Coordinates::asymmetric: return o * input / stretch.length;
    case Coordinates::tf_half_pixel_for_nn: return centre;
    case Coordinates::tf_crop_and_resize:
      if (stretch.length <= 1) return (stretch.start + stretch.end) * (input - 1) / 2;
      return stretch.start * (input - 1) + o * (stretch.end - stretch.start) * (input - 1) / (stretch.length - 1);
  }
  internal_error("unknown coordinate transformation");
}

int64_t nearest_source(Resize::Rounding rounding, const Stretch& stretch, double position) {
  // A float32 scale such as 1/3 is a little off, which must not carry a position across a boundary.
  if (stretch.from_scales && position < 0x1p16) position = static_cast<float>(position + 0.5) - 0.5;
  switch (rounding) {
    case Resize::Rounding::round_prefer_floor: position = std::ceil(position - 0.5); break;
    case Resize::Rounding::round_prefer_ceil: position = std::floor(position + 0.5); break;
    case Resize::Rounding::floor: position = std::floor(position); break;
    case Resize::Rounding::ceil: position = std::ceil(position); break;
    case Resize::Rounding::by_direction: position = stretch.scale() < 1 ? std::ceil(position) : std::floor(position);
  }
  return std::clamp<int64_t>(static_cast<int64_t>(position), 0, stretch.input - 1);
}

// The triangle, or Keys's cubic.
double filter_weight(const Resize& op, double distance) {
  const double a = op.cubic_coefficient;
  if (op.mode == Resize::Mode::linear) return std::max(1 - distance, 0.0);
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

Resampling resample(const Resize& op, int64_t axis, const Stretch& stretch) {
  const double squeeze = op.antialias ? std::min(stretch.scale(), 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((op.mode == Resize::Mode::cubic ? 2 : 1) / squeeze));
  const int64_t taps = op.mode == Resize::Mode::nearest ? 1 : 2 * reach;
  const int64_t entries = checked_multiply(stretch.output, taps);
  check_allocation(checked_multiply(entries, sizeof(double)),
                   [&] { return fmt::format("the filter of axis {}", axis); });
  Resampling result{axis, taps, Ints(entries, -1), Doubles(entries, 1)};
  for (int64_t o = 0; o < stretch.output; ++o) {
    const auto sources = std::span(result.sources).subspan(o * taps, taps);
    const auto weights = std::span(result.weights).subspan(o * taps, taps);
    const double position = source_position(op.coordinates, stretch, o);
    const bool inside = position >= 0 && position <= static_cast<double>(stretch.input - 1);
    if (op.coordinates == Coordinates::tf_crop_and_resize && !inside) continue;
    if (op.mode == Resize::Mode::nearest) {
      sources[0] = nearest_source(op.rounding, stretch, position);
      continue;
    }
    const int64_t first = static_cast<int64_t>(std::floor(position)) - reach + 1;
    for (int64_t k = 0; k < taps; ++k) {
      sources[k] = std::clamp<int64_t>(first + k, 0, stretch.input - 1);
      const bool excluded = op.exclude_outside && sources[k] != first + k;
      weights[k] = excluded ? 0 : filter_weight(op, std::abs(static_cast<double>(first + k) - position) * squeeze);
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total;
  }
  return result;
}

void interpolate(const Tensor& x, const Resampling& along, double outside, Tensor& y) {
  map_rows(x, rows_along(x.shape(), along.axis), y, [&](int64_t, auto in, auto out) {
    for (int64_t o = 0; o < along.size(); ++o) {
      const int64_t first = o * along.taps;
      out[o] = along.sources[first] < 0 ? outside : 0;
      for (int64_t k = first; k < first + along.taps && along.sources[k] >= 0; ++k)
        out[o] += along.weights[k] * in[along.sources[k]];
    }
  });
}

void pick(const Tensor& x, const Resampling& along, const Tensor& outside, Tensor& y) {
  const Rows rows = rows_along(x.shape(), along.axis);
  for (int64_t slab = 0; slab < rows.outer * along.size(); ++slab) {
    const int64_t source = along.sources[slab % along.size()];
    if (source >= 0)
      copy_elements(x, (slab / along.size() * rows.length + source) * rows.inner, y, slab * rows.inner, rows.inner);
    else
      for (int64_t i = 0; i < rows.inner; ++i) copy_elements(outside, 0, y, slab * rows.inner + i);
  }
}

void round_into(const Tensor& reals, Tensor& y) {
  const int magnitude_bits = y.type() == DType::boolean ? 1 : bits_of(y.type()) - (is_signed_integer(y.type()) ? 1 : 0);
  const double limit = std::ldexp(1.0, magnitude_bits);
  const double lowest = is_signed_integer(y.type()) ? -limit : 0;
  for (int64_t i = 0; i < y.size(); ++i) y.set(i, std::clamp(std::rint(reals.at<double>(i)), lowest, limit - 1));
}

Resize bind_asymmetric(Attributes& attributes, int version) {
  Resize op{.coordinates = Coordinates::asymmetric, .rounding = Resize::Rounding::by_direction, .scales_input = 1};
  op.mode = attributes.choice<Resize::Mode>("mode", {"nearest", version == 1 ? "bilinear" : "linear"});
  if (version == 1)
    op.fixed_scales = {1, 1, attributes.require<double>("height_scale"), attributes.require<double>("width_scale")};
  if (version == 7) op.fixed_scales = attributes.require<Doubles>("scales");
  return op;
}

}  // namespace

Resize Resize::bind(std::string_view, Attributes& attributes, int version) {
  if (version < 11) return bind_asymmetric(attributes, version);
  return {.mode = attributes.choice<Mode>("mode", {"nearest", "linear", "cubic"}),
          .coordinates = attributes.choice<Coordinates>(
              "coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
               "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          .rounding =
              attributes.choice<Rounding>("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          .aspect = attributes.choice<Aspect>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}),
          .antialias = attributes.flag("antialias"),
          .exclude_outside = attributes.flag("exclude_outside"),
          .cubic_coefficient = attributes.get<double>("cubic_coeff_a", -0.75),
          .extrapolation_value = attributes.get<double>("extrapolation_value", 0),
          .axes = attributes.get<Ints>("axes", {})};
}

Tensor Resize::outside_value(DType type) const {
  return kRealTypes.contains(type) ? Tensor::scalar(type, extrapolation_value) : Tensor(type, {});
}

std::vector<Resampling> Resize::resamplings(const Inputs& inputs) const {
  const std::vector<Stretch> stretches = stretches_of(*this, inputs);
  std::vector<Resampling> result;
  for (int64_t axis = 0; axis < std::ssize(stretches); ++axis)
    if (!stretches[axis].is_identity()) result.push_back(resample(*this, axis, stretches[axis]));
  return result;
}

Shapes Resize::shapes(const Inputs& inputs) const {
  if (mode != Mode::nearest && !kRealTypes.contains(inputs[0].type()))
    throw ModelError("cannot interpolate {}; only the mode nearest takes this type", describe(inputs[0]));
  Shape shape;
  for (const Stretch& stretch : stretches_of(*this, inputs)) shape.push_back(stretch.output);
  return {shape};
}

void Resize::reference(const Inputs& inputs, Outputs& outputs) const {
  Tensor& y = outputs[0];
  if (y.size() == 0) return;
  std::vector<Resampling> steps = resamplings(inputs);
  // Shrinking first keeps every intermediate within the size of the input or the output.
  std::ranges::stable_partition(steps,
                                [&](const Resampling& step) { return step.size() < inputs.shape(0)[step.axis]; });
  Tensor current = inputs[0];
  for (const Resampling& step : steps) {
    Shape shape = current.shape();
    shape[step.axis] = step.size();
    const bool is_result = &step == &steps.back() && (mode == Mode::nearest || is_float(y.type()));
    Tensor next = is_result ? y : Tensor(mode == Mode::nearest ? y.type() : DType::f64, shape);
    if (mode == Mode::nearest)
      pick(current, step, outside_value(y.type()), next);
    else
      interpolate(current, step, extrapolation_value, next);
    current = next;
  }
  if (steps.empty())
    y = current;
  else if (current.type() != y.type())
    round_into(current, y);
}

ORTX_OP(Resize, "Resize", {10, 11, 13, 18, 19});
ORTX_OP(Resize, "Upsample", {1, 7, 9, 10});

}  // namespace ortx
