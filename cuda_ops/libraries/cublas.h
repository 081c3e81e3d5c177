// GEMMs from cuBLASLt. Planning throws MachineError if it cannot be used.
#pragma once

#include "cuda_ops/libraries/libraries.h"

namespace ortx::cuda {

// `a` and `b` are as in a Gemm without a window, and y is dense [batch, M, N]. The plan takes the three.
// With `exact`, float32 operands are not rounded to TF32.
LibraryPlan plan_gemm(const CublasHandle& cublas, const Array& a, const Array& b, const Array& y, bool exact);

}  // namespace ortx::cuda
