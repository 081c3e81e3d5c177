#pragma once

#include "registry/op.h"

namespace ortx {

// Turns pairs of each head's first `rotated` elements. x is [batch, heads, sequence, width], or
// [batch, sequence, heads * width]. Cosines and sines are [batch or 1, sequence, rotated / 2]; with a fourth input of
// positions, [batch or 1, sequence], they are tables of [positions, rotated / 2].
struct RotaryEmbedding {
  static constexpr std::string_view kName = "RotaryEmbedding";
  bool interleaved = false;  // Pairs are neighbours, instead of lying rotated / 2 apart.
  int64_t heads = 0;         // Needed only for an x of rank 3.
  int64_t rotated = 0;       // 0 is the whole width.

  struct Sizes {
    Size batch;
    int64_t heads;
    Size sequence;
    int64_t width;
    int64_t pairs;
  };
  Sizes sizes(const Shape& x) const;

  static RotaryEmbedding bind(Attributes& attributes, int version);
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const RotaryEmbedding&) const = default;
};

}  // namespace ortx
