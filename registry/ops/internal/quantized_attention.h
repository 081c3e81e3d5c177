#pragma once

#include "registry/ops/internal/scaled_attention.h"

namespace ortx {

// A Quantize and the Dequantize after it, without the latter's scale: x * factor, rounded, and held within bounds.
struct Rounding {
  double factor = 1;
  double low = 0;  // The extreme codes, less the zero point.
  double high = 0;
  bool to_e4m3 = false;  // Else to an integer.

  double operator()(double x) const;
};

// Attention whose scores or weights are quantised on their way. In order, the products Q K^T are rounded by `early`,
// scaled, masked, rounded by `late`, and scaled by `late_scale`. Their softmax is rounded by `weights`, and its product
// with V is scaled by `result_scale`. It is never causal or capped, and its heads are not grouped.
struct QuantizedAttention : ScaledAttention {
  static constexpr std::string_view kName = "QuantizedAttention";
  std::vector<Rounding> early;
  std::vector<Rounding> late;
  double late_scale = 1;
  std::optional<Rounding> weights;
  double result_scale = 1;
  DType result_type = DType::f32;  // float16 holds every code exactly, so the operands may be narrower than this.

  Types types(const Types& /*inputs*/) const { return {result_type}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

inline bool is_attention(const Operator& op) { return op.as<ScaledAttention>() || op.as<QuantizedAttention>(); }

}  // namespace ortx
