// The arguments of the tensor-core GEMMs. Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

// A batch of GEMMs, each cut into tiles of its M x N output, and into k-tiles along K.
struct Tiling {
  static constexpr const char* kDeviceName = "Tiling";
  int m;
  int n;
  int k;               // Of one tap.
  int k_tiles;         // Over all taps.
  int batch_stride_m;  // How far the output moves from one GEMM of the batch to the next,
  int batch_stride_n;  // which for a grouped convolution is along N.
  int skips_padding;   // Tiles leave out the taps that lie wholly above or below the image.
  int stages;
  int b_is_stationary;
  int staging_offset;  // In shared memory.
  int barrier_offset;
  int m_goes_first;  // Neighbouring blocks share the larger operand, while the smaller stays in the L2 cache.
  int tiles;
  Divisor parts;  // If more than 1, the batch is the parts of one split-K sum.
  Divisor taps;
  Divisor first_tiles;   // Along the axis that goes first,
  Divisor second_tiles;  // and along the other.
  Divisor pieces_in_tap;
};
static_assert(sizeof(Tiling) == 112);

// A convolution's windows. Row m of its implicit GEMM is output pixel m. A plain GEMM has rank 0.
template <int Rank>
struct Windows {
  static constexpr int kAxes = Rank > 0 ? Rank : 1;
  Dims<Rank> input;
  Dims<Rank> input_strides;
  Dims<Rank> strides;
  Dims<Rank> dilations;
  Dims<Rank> pads;
  Divisor output[kAxes];
  Divisor kernel[kAxes];
};
static_assert(sizeof(Windows<0>) == 64 && sizeof(Windows<3>) == 192);

// For the mma.sync kernel, in elements. A row of `a` is an image, for a convolution.
struct GemmStrides {
  static constexpr const char* kDeviceName = "GemmStrides";
  i64 a_batch;
  i64 a_row;
  i64 b_batch;
  i64 b_tap;
  i64 b_row;
};
static_assert(sizeof(GemmStrides) == 40);

// For the wgmma kernels: how a GEMM of the batch finds its operands, and what PDL lets it fetch before the previous
// kernel has ended.
struct TmaFeed {
  static constexpr const char* kDeviceName = "TmaFeed";
  int a_batch_stride;  // Along the batch axis of `a`; for a convolution, along its channels.
  int b_batch_stride;  // Along the batch axis of `b`; for a convolution, along its filters.
  int early_k_tiles;   // Of B, if it is constant.
  int prefetches_all_of_b;
  int streams_b;       // B is large, and each part of it is read only for a moment.
  int b_meets_writes;  // It is large too, but a larger output passes through the L2 cache and keeps memory busy.
  int b_group_shift;   // If TMA itself orders B's rows as prepacking would, log2 of the rows in a group.
};
static_assert(sizeof(TmaFeed) == 28);

// A norm whose scale and shift are in B. See row_moments.cuh.
struct FoldedNorm {
  static constexpr const char* kDeviceName = "FoldedNorm";
  const float* moments;  // [parts, M, 2]
  float* mean;           // Outputs for each row, or null.
  float* inverse_deviation;
  int parts;
  float mean_share;  // 1 / K, or 0 for an RMS norm.
  float square_share;
  float epsilon;
};
static_assert(sizeof(FoldedNorm) == 40);

// Each warp of a RowStore stages 8 rows of a tile, in up to 32 bits, and needs a sector more in each to shift it.
inline constexpr int kSectorBytes = 32;
constexpr int staged_row_bytes(int tile_n) { return 4 * tile_n + kSectorBytes; }

}  // namespace ortx::device
