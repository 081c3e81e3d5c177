// The steps that TopK, Unique and NonMaxSuppression decompose.
#pragma once

#include "registry/op.h"

namespace ortx {

// A stable sort of each row of [rows, length, width], whose items of `width` elements compare as words do. NaN equals
// itself and is above every number. The outputs are [rows, kept]: the index of the item at each place, and whether
// that item differs from the one before it.
struct ArgSort {
  static constexpr std::string_view kName = "ArgSort";
  bool descending = false;
  std::optional<int64_t> kept;  // By default all.

  Types types(const Types&) const { return {DType::i64, DType::boolean}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

// NonMaxSuppression's greedy choice. Its inputs follow `order`, [batch, classes, boxes], which lists the boxes by
// falling score; the output tells for each place of `order` whether its box is chosen.
struct ChooseBoxes {
  static constexpr std::string_view kName = "ChooseBoxes";
  // The last may be omitted.
  enum Input : uint8_t { kBoxes, kScores, kOrder, kLimit, kOverlapThreshold, kScoreThreshold };
  bool centred = false;  // A box is a centre and a size, instead of two corners.

  Types types(const Types&) const { return {DType::boolean}; }
  Shapes shapes(const Inputs& inputs) const { return {inputs.shape(kOrder)}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

}  // namespace ortx
