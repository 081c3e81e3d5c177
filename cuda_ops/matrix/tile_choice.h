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
  int multicast = 1;  // How many persistent blocks fetch each tile of B together.
  int64_t k_tiles = 1;
  int64_t blocks = 1;

  int64_t stage_bytes() const { return int64_t{m + n} * k_bytes; }
  int64_t staging_bytes() const { return persistent ? 0 : int64_t{m} * n * 4; }
  int64_t staging_offset() const { return split_k > 1 ? stages * stage_bytes() : 0; }
  int64_t barrier_offset() const { return std::max(stages * stage_bytes(), staging_offset() + staging_bytes()); }
  int64_t shared_bytes() const { return barrier_offset() + int64_t{8} * (2 * stages + 1); }
  std::string name() const {
    return fmt::format("{}x{}{}{}s{}", m, n, persistent ? 'p' : '/', split_k * multicast, stages);
  }
};

// The configurations worth trying, the most promising first. `exact` asks for float32's accuracy.
std::vector<TileConfig> rank_tiles(const Gemm& gemm, TensorCores kind, bool exact, const Target& target);

// The extent of a k-tile in the wgmma kernels: no more than a tap needs.
int warpgroup_k_bytes(const Gemm& gemm);

}  // namespace ortx::cuda
