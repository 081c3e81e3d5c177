#pragma once

#include "registry/ops/onnx/norm.h"

namespace ortx {

// The sum of a token's embeddings, normalised; how many tokens of each sequence its mask keeps; and that sum.
// Ids and masks are int32. A rewrite may put int64 in their place, of which only the low 32 bits count.
struct EmbedLayerNormalization {
  static constexpr std::string_view kName = "EmbedLayerNormalization";
  enum Input : uint8_t { kWordIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask, kPositionIds };
  Normalize normalize;

  static EmbedLayerNormalization bind(Attributes& attributes, int);
  static Types types(const Types& inputs);
  ValueIds decompose(Decomposer& graph) const;
};

}  // namespace ortx
