#pragma once

#include "registry/ops/onnx/rotary.h"

namespace ortx {

// One launch for what a prompt's attention needs of its projections: queries and keys rotated, and values as they are.
// All three are [batch, heads, sequence, width]. The other inputs are the tables and positions of a RotaryEmbedding.
struct RotateHeads {
  static constexpr std::string_view kName = "RotateHeads";
  enum Input : uint8_t { kQuery, kKey, kValue, kCosines, kSines, kPositions };
  RotaryEmbedding rotary;

  static Types types(const Types& inputs) { return {inputs[kQuery], inputs[kKey], inputs[kValue]}; }
  Shapes shapes(const Inputs& inputs) const;
  Tensors evaluate(const Inputs& inputs) const;
  bool operator==(const RotateHeads&) const = default;
};

}  // namespace ortx
