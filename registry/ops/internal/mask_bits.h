#pragma once

#include "registry/op.h"

namespace ortx {

// A boolean attention mask, packed in the order in which the tensor cores hold scores. There, four lanes share a row,
// and each has two neighbours of every 8 keys. So 128 keys make 4 words, one for each lane. Keys past the end are 0.
struct MaskBits {
  static constexpr std::string_view kName = "MaskBits";
  static constexpr int64_t kKeysInGroup = 128;
  static constexpr int64_t kWordsInGroup = 4;

  static Types types(const Types& /*inputs*/) { return {DType::u32}; }
  static Shapes shapes(const Inputs& inputs);
  static void reference(const Inputs& inputs, Outputs& outputs);
  bool operator==(const MaskBits&) const = default;
};

}  // namespace ortx
