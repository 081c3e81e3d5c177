// Operators that read an image at positions which are data.
#pragma once

#include "registry/op.h"

namespace ortx {

// x is [batch, channels, spatial...] and the grid [batch, points..., spatial rank], with the innermost axis first.
struct GridSample {
  static constexpr std::string_view kName = "GridSample";
  enum class Mode : uint8_t { linear, nearest, cubic };
  enum class Padding : uint8_t { zeros, border, reflection };

  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
  bool in_pixels = false;  // Positions are indices instead of lying in [-1, 1], and the points have any rank.

  static GridSample bind(Attributes& attributes, int version);
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const GridSample&) const = default;
};

struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  // Along one axis of one bin. Without a limit, a region of a few bytes could ask for years of work.
  static constexpr int64_t kMostSamples = 1 << 14;
  static constexpr std::string_view kBadRegion = "a region names no image of the batch, or is too large to sample";

  Ints bins;  // Rows and columns.
  bool takes_max = false;
  bool half_pixel = true;
  int64_t sampling_ratio = 0;
  double spatial_scale = 1;

  static RoiAlign bind(Attributes& attributes, int version);
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const RoiAlign&) const = default;
  Doubles float_attributes() const { return {spatial_scale}; }
};

struct MaxRoiPool {
  static constexpr std::string_view kName = "MaxRoiPool";
  static constexpr std::string_view kBadRegion = "a region names no image of the batch";

  Ints bins;
  double spatial_scale = 1;

  static MaxRoiPool bind(Attributes& attributes, int version);
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const MaxRoiPool&) const = default;
  Doubles float_attributes() const { return {spatial_scale}; }
};

}  // namespace ortx
