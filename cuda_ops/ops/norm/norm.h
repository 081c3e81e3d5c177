#pragma once

#include "cuda_ops/launcher.h"
#include "registry/ops/onnx/norm.h"

namespace ortx::cuda {

// A norm of the last axis with no scale or bias, into scratch memory of `type`. That axis is a multiple of 8, and at
// most 16,384.
Array bare_norm(const Normalize& op, const Array& x, DType type, Launcher& gpu);

}  // namespace ortx::cuda
