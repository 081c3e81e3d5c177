// DequantizeLinear of a large matrix in blocks, respelt as ExpandCodes, so that a product can read it packed.
#pragma once

#include "registry/ops/onnx/quantize.h"

namespace ortx {

// The result of the DequantizeLinear being decomposed, in its scale's type. Nothing if it is not of that kind.
std::optional<ValueId> expand_blocked_weights(Decomposer& graph, const Granularity& granularity);

}  // namespace ortx
