#include "cuda_ops/matrix/simt.h"

#include "cuda_ops/matrix/operands.h"

namespace ortx::cuda {

// TF32 is 7 or more times as fast as float32 on the A100, the H100 and the B200. On GeForce cards it is no faster, and
// on the other cards of their architectures twice as fast, which does not pay for three products either.
bool has_fast_tf32(const Target& target) { return target.arch == 80 || (target.arch >= 90 && target.arch < 120); }

bool runs_on_cuda_cores(const Problem& problem) {
  return !has_fast_tf32(problem.target()) && operand_type(problem) == DType::f32 && needs_float32_accuracy(problem);
}

// A multiprocessor has 128 lanes of 4 bytes. The narrower the tile, the longer they wait for shared memory.
double simt_rate(const TileConfig& tile) {
  constexpr double kPeakRate = 450;
  constexpr double kColumnsOfOverhead = 27;
  return kPeakRate * tile.n / (tile.n + kColumnsOfOverhead);
}

Function simt_gemm(const TileConfig& tile, const Store& store) {
  return {"matrix/simt_gemm.cuh", fmt::format("simt_gemm<{}, {}, {}, {}>", tile.m, tile.n, tile.split_k, tile.stages),
          store.definitions};
}

}  // namespace ortx::cuda
