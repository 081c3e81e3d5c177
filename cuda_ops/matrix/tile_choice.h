#pragma once

#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/gemm_arguments.cuh"

namespace ortx::cuda {

// A block computes m x n of the output, one k-tile after another.
struct TileConfig {
  TensorCores kind = TensorCores::warpgroup;
  int m = 64;
  int n = 64;
  int split_k = 1;    // How many blocks share K: those of a cluster, unless they are persistent.
  int stages = 2;     // How many k-tiles shared memory holds.
  int k_bytes = 128;  // The extent of a k-tile.
  bool persistent = false;
  int multicast = 1;           // How many persistent blocks fetch each tile of B together.
  int stationary_k_tiles = 0;  // If not 0, a persistent block keeps all of its part of B, and stages hold only A.
  bool stages_rows = false;    // A persistent block has room for the epilogue of row_store.cuh.

  // Of a GEMM, in plain integers or in traced sizes.
  template <class Int>
  Int blocks(Int batch, Int gemm_m, Int gemm_n) const {
    return batch * round_up(ceil_div(gemm_m, m), multicast) * ceil_div(gemm_n, n) * split_k;
  }
  template <class Int>
  Int k_tiles(Int tap_bytes, int64_t taps) const {
    return kind == TensorCores::warpgroup ? taps * ceil_div(tap_bytes, k_bytes)
                                          : ceil_div(taps * ceil_div(tap_bytes, 16), 8);
  }
  // How many persistent blocks there are at most. With B stationary, each keeps to one column of tiles.
  template <class Int>
  Int most_blocks(Int gemm_n, const Target& target) const {
    const Int unit = stationary_k_tiles > 0 ? ceil_div(gemm_n, n) : Int(2);
    return Int(target.multiprocessors) / unit * unit;
  }
  // A persistent tile that one warpgroup cannot hold is shared by all.
  bool is_cooperative() const { return persistent && m * n > 128 * 128; }
  // Persistent blocks leave the parts of a split-K sum in memory, for a second launch.
  bool stores_partial_sums() const { return persistent && split_k > 1; }
  int cluster() const { return persistent ? multicast : split_k; }
  int storing_warps() const { return persistent ? std::max(m / 16, 8) : m / 16; }
  std::string_view warpgroup_kernel() const {
    return is_cooperative() ? "cooperative_gemm" : persistent ? "persistent_gemm" : "warpgroup_gemm";
  }
  int64_t ring_bytes() const {
    return (int64_t{stages} * m + int64_t{stationary_k_tiles > 0 ? stationary_k_tiles : stages} * n) * k_bytes;
  }
  int64_t staging_bytes() const {
    if (stages_rows) return storing_warps() * 8 * device::staged_row_bytes(n);
    return !persistent && (split_k > 1 || kind == TensorCores::warp) ? m * n * 4 : 0;
  }
  int64_t staging_offset() const { return split_k > 1 || persistent ? ring_bytes() : 0; }
  int64_t barrier_offset() const { return std::max(ring_bytes(), staging_offset() + staging_bytes()); }
  int64_t shared_bytes() const { return barrier_offset() + int64_t{8} * (2 * stages + 1); }
  std::string name() const {
    const std::string form = stores_partial_sums()    ? fmt::format("k{}", split_k)
                             : stationary_k_tiles > 0 ? fmt::format("w{}", stationary_k_tiles)
                                                      : "";
    return fmt::format("{}x{}{}{}{}s{}", m, n, persistent ? 'p' : '/', cluster(), form, stages);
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
  size_t operands = 0;        // Of the epilogue,
  int special_functions = 0;  // and its calls of exponentials and the like.
  bool odd = false;           // The output's rows cannot be stored as vectors.
  bool paired = false;
  TensorCores kind = TensorCores::warp;
  bool exact = false;  // It asks for float32's accuracy,
  bool simt = false;   // and gets it on the CUDA cores.
};

// The configurations worth trying, the most promising first.
std::vector<TileConfig> rank_tiles(const TileProblem& gemm, const Target& target);

// The extent of a k-tile in the wgmma kernels: no more than a tap needs.
int warpgroup_k_bytes(const Gemm& gemm);

}  // namespace ortx::cuda
