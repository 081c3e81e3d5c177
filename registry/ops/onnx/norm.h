#pragma once

#include "registry/op.h"

namespace ortx {

// (x - mean) / sqrt(variance + epsilon) * scale + bias, over `axis` and all later axes. The inputs are x, scale and
// bias; the last two broadcast to x, and either may be omitted. The outputs are y, then the mean if it centres, then
// the reciprocal of the square root.
struct Normalize {
  int64_t axis = -1;
  double epsilon = 1e-5;
  bool centres = true;  // If not, the mean counts as 0: RMSNormalization and SimplifiedLayerNormalization.
  DType statistics_type = DType::f32;
  DType result_type = DType::undefined;  // Set where a Cast of y has been folded in.

  static Normalize bind(std::string_view name, Attributes& attributes, int version);
  std::string_view name() const { return centres ? "LayerNormalization" : "RMSNormalization"; }
  size_t inverse_deviation_output() const { return centres ? 2 : 1; }
  Types types(const Types& inputs) const;
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Normalize&) const = default;
  Doubles float_attributes() const { return {epsilon}; }
};

// The inputs are x, scale, bias, mean and variance. Inference decomposes to x * a + b, where a and b depend on the last
// four alone. Training uses the batch's statistics, and also gives the updated running ones and, before version 14,
// the batch's own.
struct BatchNormalization {
  static constexpr std::string_view kName = "BatchNormalization";
  double epsilon = 1e-5;
  double momentum = 0.9;
  bool training = false;
  bool spatial = true;  // If not, each position has its own parameters, as well as each channel.

  static BatchNormalization bind(Attributes& attributes, int version);
  Types types(const Types& inputs) const;
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  ValueIds decompose(Decomposer& graph) const;
  bool operator==(const BatchNormalization&) const = default;
  Doubles float_attributes() const { return {epsilon, momentum}; }
};

// GroupNormalization and InstanceNormalization: x is [batch, channels, ...], and each sample's group of channels is
// normalized as a whole. Scale and bias have one entry for each channel, or before version 21 for each group.
struct GroupNormalize {
  int64_t groups = 0;  // 0 is one for each channel.
  double epsilon = 1e-5;
  bool parameters_per_group = false;

  static GroupNormalize bind(std::string_view name, Attributes& attributes, int version);
  std::string_view name() const { return groups == 0 ? "InstanceNormalization" : "GroupNormalization"; }
  int64_t group_count(const Shape& x) const { return groups == 0 ? x[1] : Size(groups); }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  ValueIds decompose(Decomposer& graph) const;
  bool operator==(const GroupNormalize&) const = default;
  Doubles float_attributes() const { return {epsilon}; }
};

// From the inputs of a GroupNormalize, the centre, factor and shift of each sample and channel, in at least float32.
// What is left, (x - centre) * factor + shift, can then fuse with the operators after it.
struct GroupCoefficients {
  static constexpr std::string_view kName = "GroupCoefficients";
  GroupNormalize norm;

  Types types(const Types& inputs) const;
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const GroupCoefficients&) const = default;
  Doubles float_attributes() const { return norm.float_attributes(); }
};

// x / (bias + alpha / size * the sum of squares over `size` neighbouring channels) ^ beta.
struct LocalResponseNorm {
  static constexpr std::string_view kName = "LRN";
  int64_t size = 1;
  double alpha = 0;
  double beta = 0;
  double bias = 0;

  static LocalResponseNorm bind(Attributes& attributes, int version);
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const LocalResponseNorm&) const = default;
  Doubles float_attributes() const { return {alpha, beta, bias}; }
};

}  // namespace ortx
