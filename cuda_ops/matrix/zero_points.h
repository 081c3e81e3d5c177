// Tensor cores know no zero points. But the sum of (a - za)(b - zb) is the sum of a b, less za times the sum of
// (b - zb), less zb times the sum of a. These give the node's epilogue with those two terms before it, and record the
// launches that make the sums. For weights, those run once.
#pragma once

#include "cuda_ops/fusion/expression.h"
#include "registry/ops/onnx/conv.h"

namespace ortx::cuda {

Expression matmul_less_zero_points(Launcher& gpu);

// With padding, the output must be stored channels-last.
Expression conv_less_zero_points(const Conv& op, Launcher& gpu);

}  // namespace ortx::cuda
