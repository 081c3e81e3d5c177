#pragma once

#include "registry/ops/microsoft/quantized.h"

namespace ortx {

// x times the transpose of what ExpandCodes would give, with the weights left packed in memory. The inputs are x, and
// then the codes, scales and optional zero points of ExpandCodes.
struct PackedMatMul {
  static constexpr std::string_view kName = "PackedMatMul";
  enum Input : uint8_t { kX, kCodes, kScales, kZeroPoints };
  ExpandCodes expand;

  static Types types(const Types& inputs) { return {inputs[kX]}; }
  static Shapes shapes(const Inputs& inputs);
  Tensors evaluate(const Inputs& inputs) const;
  bool operator==(const PackedMatMul&) const = default;
};

}  // namespace ortx
