#pragma once

#include "registry/op.h"

namespace ortx {

// Each value head keeps a [key_width, value_width] state. A token fades it by exp(decay), and adds the outer
// product of its key with its value, or under a delta rule with beta times what the state gets wrong about that value.
// The outputs are what the queries read, the last state, and the state after each token.
struct LinearAttention {
  static constexpr std::string_view kName = "LinearAttention";
  enum Input : uint8_t { kQuery, kKey, kValue, kPast, kDecay, kBeta };

  int64_t query_heads = 1;
  int64_t key_heads = 1;
  int64_t heads = 1;  // Of the values and the state. Neighbours share a query or key head where those are fewer.
  bool gated = true;
  bool delta = true;
  double scale = 0;

  static LinearAttention bind(Attributes& attributes, int version);
  int64_t output_heads() const { return std::max(query_heads, heads); }
  double scale_for(int64_t key_width) const;
  Types types(const Types& inputs) const;
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const LinearAttention&) const = default;
  Doubles float_attributes() const { return {scale}; }
};

}  // namespace ortx
