// float32 GEMMs on the CUDA cores, for GPUs on which that beats three TF32 products.
#pragma once

#include "cuda_ops/matrix/tile_choice.h"

namespace ortx::cuda {

bool has_fast_tf32(const Target& target);
bool runs_on_cuda_cores(const Problem& problem);

// For the tile model: m x n x bytes of K, for each cycle of a multiprocessor.
double simt_rate(const TileConfig& tile);

// It takes the grid and the arguments of warp_gemm.
Function simt_gemm(const TileConfig& tile, const Store& store);

}  // namespace ortx::cuda
