// Products of few rows, whose time is that of reading the weights.
#pragma once

#include "cuda_ops/launcher.h"

namespace ortx::cuda {

inline constexpr int64_t kSkinnyRows = 16;  // More than this many read the weights more than once.

struct SkinnyWeights {
  Argument argument;  // A PlainWeights or a PackedWeights.
  int64_t bits = 16;
  bool constant = false;
};

// `x` is [M, K], with aligned rows. It makes the node's output, and applies its epilogue.
void launch_skinny_gemm(const Array& x, const SkinnyWeights& weights, Launcher& gpu);

}  // namespace ortx::cuda
