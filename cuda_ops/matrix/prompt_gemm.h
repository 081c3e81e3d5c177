// A prompt times large weights, plain or in 4 bits, on sm_90.
#pragma once

#include "cuda_ops/matrix/skinny.h"

namespace ortx::cuda {

// `x` is [1, M, K], with aligned rows. It makes the node's output, and applies its epilogue.
void launch_prompt_gemm(const Array& x, const StreamedWeights& weights, Launcher& gpu);

}  // namespace ortx::cuda
