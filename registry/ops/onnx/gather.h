// Operators that read elements at indices held in a tensor.
#pragma once

#include "registry/op.h"

namespace ortx {

// Maps [-size, size) to [0, size), and throws for anything else.
int64_t normalize_index(int64_t index, int64_t size);

// Where, in row-major `data`, each element of `indices` points when it replaces its own coordinate along `axis`.
Ints element_offsets(const Shape& data, const Tensor& indices, int64_t axis);
void check_element_indices(const Shape& data, const Shape& indices, int64_t axis);

// Where each tuple along the last axis of `indices` points, in units of the slices that it picks.
Ints slice_offsets(const Shape& data, const Tensor& indices, int64_t batch_axes);
Shape picked_slices_shape(const Shape& data, const Shape& indices, int64_t batch_axes);

struct Gather {
  static constexpr std::string_view kName = "Gather";
  int64_t axis = 0;

  static Gather bind(Attributes& attributes, int) { return {attributes.get<int64_t>("axis", 0)}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Shape> trace(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Gather&) const = default;
};

struct GatherElements {
  static constexpr std::string_view kName = "GatherElements";
  int64_t axis = 0;

  static GatherElements bind(Attributes& attributes, int) { return {attributes.get<int64_t>("axis", 0)}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const GatherElements&) const = default;
};

struct GatherND {
  static constexpr std::string_view kName = "GatherND";
  int64_t batch_axes = 0;

  static GatherND bind(Attributes& attributes, int) { return {attributes.get<int64_t>("batch_dims", 0)}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const {
    return {picked_slices_shape(inputs.shape(0), inputs.shape(1), batch_axes)};
  }
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const GatherND&) const = default;
};

}  // namespace ortx
