#pragma once

#include "cuda_ops/launcher.h"
#include "registry/ops/onnx/norm.h"

namespace ortx::cuda {

// A norm of the last axis, which is at most 4,096 long, with no scale or bias, into scratch memory of `type`. It also
// gives the node's outputs 1 and 2, if it has them: the mean, and the reciprocal of the deviation.
Array bare_norm(const Normalize& op, const Array& x, DType type, Launcher& gpu);

}  // namespace ortx::cuda
