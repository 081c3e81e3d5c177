#pragma once

#include "registry/op.h"

namespace ortx {

// Multiplies each row of [rows, depth] by the matrices that its indices, [rows, choices], pick from
// [groups, depth, columns], and adds their biases. The other matrices are never read.
struct GroupedMatMul {
  static constexpr std::string_view kName = "GroupedMatMul";
  enum Input : uint8_t { kRows, kWeights, kIndices, kBias };
  bool transposed = false;  // The weights are [groups, columns, depth].

  static GroupedMatMul bind(Attributes& attributes, int) { return {attributes.flag("transB")}; }
  static Types types(const Types& inputs) { return {type_of(inputs, kRows)}; }
  Ints weight_order() const { return transposed ? Ints{0, 2, 1} : Ints{0, 1, 2}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const GroupedMatMul&) const = default;
};

}  // namespace ortx
