#pragma once

#include "registry/op.h"

namespace ortx {

// MatMulNBits' weights as [rows, length] in the scales' type, in one step, so that no other copy of that size is made.
// Each of the first three inputs has a row for each row of the result. Codes, and zero points of type uint8, are
// packed from the low bits up; without zero points, zero is the middle code. `kBlocks` may name each column's block.
struct ExpandCodes {
  static constexpr std::string_view kName = "ExpandCodes";
  static constexpr std::string_view kBadBlock = "g_idx names a block that has no scale";
  enum Input : uint8_t { kCodes, kScales, kZeroPoints, kBlocks };

  int64_t length = 0;
  int64_t bits = 4;
  int64_t block_size = 16;

  Types types(const Types& inputs) const { return {inputs[kScales]}; }
  Shapes shapes(const Inputs& inputs) const { return {{inputs.shape(kCodes)[0], length}}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const ExpandCodes&) const = default;
};

// The inputs are the codes, the indices, the scales and optional zero points. An index out of range gives zeros.
struct GatherBlockQuantized {
  static constexpr std::string_view kName = "GatherBlockQuantized";
  int64_t gather_axis;
  int64_t quantize_axis;
  int64_t block_size;  // 0 is the whole axis.
  int64_t bits;        // Of a code in uint8 data.

  static GatherBlockQuantized bind(Attributes& attributes, int version);
  static Types types(const Types& inputs);
  ValueIds decompose(Decomposer& graph) const;
};

}  // namespace ortx
