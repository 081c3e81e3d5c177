#pragma once

#include "cuda_ops/matrix/product.h"

namespace ortx::cuda {

struct TileConfig {
  int rows = 64;
  int columns = 64;
  int split = 1;  // How many blocks share the depth.
  int stages = 2;
  int row_bytes = 128;  // The depth of a stage.
  bool persistent = false;
  int sharers = 1;  // How many persistent blocks fetch each tile of B together.
  int64_t steps = 1;
  int64_t blocks = 1;

  int64_t stage_bytes() const { return int64_t{rows + columns} * row_bytes; }
  int64_t staging_bytes() const { return persistent ? 0 : int64_t{rows} * columns * 4; }
  int64_t staging_offset() const { return split > 1 ? stages * stage_bytes() : 0; }
  int64_t barrier_offset() const { return std::max(stages * stage_bytes(), staging_offset() + staging_bytes()); }
  int64_t shared_bytes() const { return barrier_offset() + int64_t{8} * (2 * stages + 1); }
  std::string name() const {
    return fmt::format("{}x{}{}{}s{}", rows, columns, persistent ? 'p' : '/', split * sharers, stages);
  }
};

// The configurations worth trying, the most promising first. `exact` asks for float32's accuracy.
std::vector<TileConfig> rank_tiles(const Product& product, TensorCores kind, bool exact, const Target& target);

// How deep a stage of the wgmma kernel is: no deeper than a tap needs.
int warpgroup_row_bytes(const Product& product);

}  // namespace ortx::cuda
