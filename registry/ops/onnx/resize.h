#pragma once

#include "registry/op.h"

namespace ortx {

// How one axis is resampled: output o is the sum over k < taps of weights[o * taps + k] * x[sources[o * taps + k]].
// Where o lies outside the region of interest, its sources are -1.
struct Resampling {
  int64_t axis = 0;
  int64_t taps = 1;
  Ints sources;
  Doubles weights;

  int64_t size() const { return std::ssize(sources) / taps; }
};

// Resize and Upsample. Interpolated integers are rounded to the nearest, and saturate.
struct Resize {
  static constexpr std::string_view kName = "Resize";
  enum class Mode : uint8_t { nearest, linear, cubic };
  enum class Coordinates : uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
    tf_crop_and_resize,
  };
  // Before version 11, positions round down when enlarging and up when shrinking.
  enum class Rounding : uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil, by_direction };
  enum class Aspect : uint8_t { stretch, not_larger, not_smaller };

  Mode mode = Mode::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::round_prefer_floor;
  Aspect aspect = Aspect::stretch;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_coefficient = -0.75;
  double extrapolation_value = 0;
  Ints axes;                // None means all.
  Doubles fixed_scales;     // Upsample's attributes, before version 9.
  size_t scales_input = 2;  // 1 before version 11, which has no region of interest.

  static Resize bind(std::string_view name, Attributes& attributes, int version);
  Traits traits() const {
    return {.shape_inputs = {coordinates == Coordinates::tf_crop_and_resize ? 1 : scales_input, 2, 3}};
  }
  Tensor outside_value(DType type) const;  // What the mode nearest gives outside the region of interest.
  // The axes that change, ascending. The output must not be empty.
  std::vector<Resampling> resamplings(const Inputs& inputs) const;
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Resize&) const = default;
  Doubles float_attributes() const { return {cubic_coefficient, extrapolation_value}; }
};

}  // namespace ortx
