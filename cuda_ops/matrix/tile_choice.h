#pragma once

#include "cuda_ops/matrix/gemm.h"

namespace ortx::cuda {

// A block computes m x n of the output, one k-tile after another.
struct TileConfig {
  int m = 64;
  int n = 64;
  int split_k = 1;    // How many blocks of a cluster share K.
  int stages = 2;     // How many k-tiles shared memory holds.
  int k_bytes = 128;  // The extent of a k-tile.
  bool persistent = false;
  int multicast = 1;         // How many persistent blocks fetch each tile of B together.
  bool stages_rows = false;  // A persistent block has room for the epilogue of row_store.cuh.

  // Of a GEMM, in plain integers or in traced sizes.
  template <class Int>
  Int blocks(Int batch, Int gemm_m, Int gemm_n) const {
    return batch * round_up(ceil_div(gemm_m, m), multicast) * ceil_div(gemm_n, n) * split_k;
  }
  // A persistent tile that one warpgroup cannot hold is shared by all.
  bool is_cooperative() const { return persistent && m * n > 128 * 128; }
  std::string_view warpgroup_kernel() const {
    return is_cooperative() ? "cooperative_gemm" : persistent ? "persistent_gemm" : "warpgroup_gemm";
  }
  int64_t stage_bytes() const { return int64_t{m + n} * k_bytes; }
  int64_t staging_bytes() const { return persistent ? (stages_rows ? 12 << 10 : 0) : int64_t{m} * n * 4; }
  int64_t staging_offset() const { return split_k > 1 || persistent ? stages * stage_bytes() : 0; }
  int64_t barrier_offset() const { return std::max(stages * stage_bytes(), staging_offset() + staging_bytes()); }
  int64_t shared_bytes() const { return barrier_offset() + int64_t{8} * (2 * stages + 1); }
  std::string name() const {
    return fmt::format("{}x{}{}{}s{}", m, n, persistent ? 'p' : '/', split_k * multicast, stages);
  }
};

// All that the choice of a tile depends on.
struct TileProblem {
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t taps = 1;
  int64_t element_bytes = 2;
  int k_bytes = 128;
  size_t operands = 0;  // Of the epilogue.
  TensorCores kind = TensorCores::warp;
  bool exact = false;  // It asks for float32's accuracy,
  bool simt = false;   // and gets it on the CUDA cores.
};

template <class Int>
Int count_k_tiles(Int tap_bytes, int64_t taps, int k_bytes, TensorCores kind) {
  return kind == TensorCores::warpgroup ? taps * ceil_div(tap_bytes, k_bytes)
                                        : ceil_div(taps * ceil_div(tap_bytes, 16), 8);
}

// The configurations worth trying, the most promising first.
std::vector<TileConfig> rank_tiles(const TileProblem& gemm, const Target& target);

// The extent of a k-tile in the wgmma kernels: no more than a tap needs.
int warpgroup_k_bytes(const Gemm& gemm);

}  // namespace ortx::cuda
