#pragma once

#include <limits>

#include "registry/op.h"

namespace ortx {

// softmax(cap(scale * Q K^T) + mask) V: the core that every attention operator and exported spelling comes down to.
// Q is [batch, heads, queries, width], K [batch, kv_heads, keys, width] and V [batch, kv_heads, keys, value_width];
// each run of heads / kv_heads query heads shares one K and V. The optional fourth input broadcasts to
// [batch, heads, queries, keys], and is added to the scores, or is boolean with true for the keys that count. The
// optional fifth, int64 [batch], says that the mask hides every key from there on, so that a kernel need not read them.
// The optional sixth is a boolean mask once more, as its MaskBits, which a kernel may read in its place.
struct ScaledAttention {
  static constexpr std::string_view kName = "ScaledAttention";
  static constexpr size_t kKeyCounts = 4;
  static constexpr size_t kMaskBits = 5;
  // Any finite score vanishes beside an entry this low. cuda_ops/attention/general.cuh has the same number.
  static constexpr double kHighestFill = -1e30;

  double scale = 1;
  double softcap = 0;  // If positive, scores become softcap * tanh(scores / softcap).
  bool causal = false;
  int64_t causal_offset = 0;                                       // Query i sees the keys up to i + causal_offset.
  double masked_score = -std::numeric_limits<double>::infinity();  // What false adds, in a boolean mask.
  bool zero_masked_rows = false;  // A row whose scores are all -inf gives zeros instead of NaN.
  bool zero_nan_rows = false;     // So does a row with a NaN or +inf among its scores.
  // A mask's entry of kHighestFill or less takes the score's place, so not even a NaN in that key gets through.
  bool mask_replaces = false;
  bool offset_from_last_key = false;  // In place of causal_offset: the last query sees the last key.

  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  // An operator holds no traced size, so the usual offset is given by the operands' own sizes.
  void make_causal(Size offset, Size queries, Size keys) {
    causal = true;
    offset_from_last_key = !offset.is_fixed() && offset == keys - queries;
    causal_offset = offset_from_last_key ? 0 : static_cast<int64_t>(offset);
  }
  Size offset_for(Size queries, Size keys) const { return offset_from_last_key ? keys - queries : Size(causal_offset); }

  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

}  // namespace ortx
