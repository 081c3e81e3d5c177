// Convolutions of few channels on sm_90, from input tiles that serve every tap.
#pragma once

#include "cuda_ops/matrix/gemm.h"

namespace ortx::cuda {

// Takes an implicit GEMM whose weights can stay in shared memory. Otherwise it records nothing, and returns false.
bool launch_halo_conv(const Gemm& gemm, Launcher& gpu);

}  // namespace ortx::cuda
