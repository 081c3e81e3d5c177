// A prompt times large weights, plain or in 4 bits, on sm_90.
#pragma once

#include "cuda_ops/matrix/skinny.h"

namespace ortx::cuda {

// Whether it beats the general GEMM, for so many rows and plain weights of this size and type.
Verdict prompt_gemm_suits(Size rows, Size n, Size k, DType type, const Target& target);

struct PromptGemm {
  Array x;  // [1, M, K], with aligned rows.
  StreamedWeights weights;
  Expression epilogue;
  bool paired = false;  // As in a Gemm.
};

// It makes the node's output.
void launch_prompt_gemm(const PromptGemm& gemm, Launcher& gpu);

}  // namespace ortx::cuda
