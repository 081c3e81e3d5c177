#pragma once

#include "registry/ops/internal/quantized.h"

namespace ortx {

// An operator of one output, and the quantising of that output, so that its kernel can do some of both. The outputs are
// the operator's own, which may be omitted, then the codes, and if it is dynamic their scale and zero point.
struct WithQuantizer {
  static constexpr std::string_view kName = "WithQuantizer";
  enum Output : uint8_t { kValues, kCodes, kScale, kZeroPoint };
  OpPtr inner;
  bool dynamic = false;  // As DynamicQuantizeLinear. Else the codes are Quantize(values * factor, zero_point).
  DType codes = DType::u8;
  float factor = 1;
  int zero_point = 0;

  Types types(const Types& inputs) const { return {inner->types(inputs, {})[0], codes, DType::f32, DType::u8}; }
  Shapes shapes(const Inputs& inputs) const;
  Tensors evaluate(const Inputs& inputs) const;
};

// The operator inside, if it is such a node.
OpPtr without_quantizer(const OpPtr& op);

}  // namespace ortx
