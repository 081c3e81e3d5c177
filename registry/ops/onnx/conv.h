#pragma once

#include "registry/ops/helpers/window.h"

namespace ortx {

// x is [batch, channels, spatial...], the weights [filters, channels / group, kernel...], the optional bias [filters].
struct Conv {
  static constexpr std::string_view kName = "Conv";
  WindowAttributes window;
  int64_t group = 1;

  static Conv bind(Attributes& attributes, int version);
  Window resolve(const Shape& x, const Shape& weights) const { return window.resolve(x, spatial_sizes(weights)); }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Conv&) const = default;
};

// x is [batch, channels, spatial...], and the weights are [channels, filters / group, kernel...].
struct ConvTranspose {
  static constexpr std::string_view kName = "ConvTranspose";
  WindowAttributes window;
  int64_t group = 1;
  Ints output_padding;
  Ints output_shape;

  static ConvTranspose bind(Attributes& attributes, int version);
  // Tap k of input i adds to output i * strides - pads_begin + k * dilations.
  Window resolve(const Inputs& inputs) const;
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  ValueIds decompose(Decomposer& graph) const;
};

// What the two share. The bias is the third input.
int64_t bind_group(Attributes& attributes);
void check_bias(const Inputs& inputs, int64_t filters);
void convolve(const Inputs& inputs, const Window& window, int64_t group, bool transposed, Tensor& y);

}  // namespace ortx
