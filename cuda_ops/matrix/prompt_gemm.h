// A prompt times large weights, plain or in 4 bits, on sm_90.
#pragma once

#include "cuda_ops/matrix/skinny.h"

namespace ortx::cuda {

struct PromptGemm {
  Array x;  // [1, M, K], with aligned rows.
  StreamedWeights weights;
  Expression epilogue;
};

// It makes the node's output.
void launch_prompt_gemm(const PromptGemm& gemm, Launcher& gpu);

}  // namespace ortx::cuda
