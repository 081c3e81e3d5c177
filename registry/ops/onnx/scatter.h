// Operators that write elements into a copy of their first input, or add them up in a new tensor.
#pragma once

#include "registry/ops/helpers/window.h"

namespace ortx {

// The first step of ScatterElements, which has an axis, and of ScatterND: for each update, the row of ScatterRows'
// data that its indices point to.
struct ScatterTargets {
  static constexpr std::string_view kName = "ScatterTargets";
  Ints data;
  std::optional<int64_t> axis;

  static Types types(const Types&) { return {DType::i64}; }
  Shapes shapes(const Inputs& inputs) const {
    return {{element_count(inputs.shape(0), 0, inputs[0].rank() - (axis ? 0 : 1))}};
  }
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const ScatterTargets&) const = default;
};

// The second step. Updates to one row take effect in the order in which they are listed.
struct ScatterRows {
  static constexpr std::string_view kName = "ScatterRows";
  // [rows, width], [count], [count, width], and the targets' stable sorting order, which `none` can do without.
  enum Input : uint8_t { kData, kTargets, kUpdates, kOrder };
  enum class Reduction : uint8_t { none, add, mul, max, min };
  Reduction reduction = Reduction::none;

  static Types types(const Types& inputs) { return {inputs[kData]}; }
  static Shapes shapes(const Inputs& inputs) { return {inputs.shape(kData)}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

struct TensorScatter {
  static constexpr std::string_view kName = "TensorScatter";
  int64_t axis = -2;
  bool circular = false;

  static TensorScatter bind(Attributes& attributes, int) {
    return {attributes.get<int64_t>("axis", -2), attributes.choice<bool>("mode", {"linear", "circular"})};
  }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

struct Col2Im {
  static constexpr std::string_view kName = "Col2Im";
  WindowAttributes attributes;

  static Col2Im bind(Attributes& attributes, int) { return {WindowAttributes::bind(attributes)}; }
  static Traits traits() { return {.shape_inputs = {1, 2}}; }
  static Types types(const Types& inputs);
  Window window(const Inputs& inputs) const;  // The one that cut the image into these columns.
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

}  // namespace ortx
