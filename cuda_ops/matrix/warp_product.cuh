// Products and implicit-GEMM convolutions on mma.sync, for sm_80 and later.
#pragma once

#include "cuda_ops/device/mma.cuh"
#include "cuda_ops/matrix/tiles.cuh"

namespace ortx::device {

// In elements. A row of `a` is an image, for a convolution.
struct ProductStrides {
  i64 a_batch;
  i64 a_row;
  i64 b_batch;
  i64 b_tap;
  i64 b_row;
};

// A stage is 128 bytes deep: 8 pieces to a row, shuffled by row so that ldmatrix meets no bank twice.
inline u32 piece_address(u32 base, int row, int piece) { return base + row * 128 + ((piece ^ (row & 7)) << 4); }

// Each thread copies the same piece of every (Threads / 8)-th row. The depth runs through the taps, piece by piece.
template <class T, int Rows, int Columns, int Threads, int Rank>
class StageLoader {
  static constexpr int kElements = 16 / sizeof(T);
  static constexpr int kRowsApart = Threads / 8;
  static constexpr int kAxes = Windows<Rank>::kAxes;

 public:
  StageLoader(const T* a, const T* b, const ProductStrides& strides, const Tiling& tiling, const Windows<Rank>& windows,
              const Tile& tile)
      : b_(b + tile.batch * strides.b_batch), strides_(strides), tiling_(tiling), windows_(windows), left_(tile.left) {
    // Rows past the edge repeat the last one; their sums are never stored.
#pragma unroll
    for (int i = 0; i < Rows / kRowsApart; ++i) {
      const int row = smaller<int>(tile.top + threadIdx.x / 8 + i * kRowsApart, tiling.rows - 1);
      a_rows_[i] = a + tile.batch * strides.a_batch + windows.corner_of(row, corners_[i]) * strides.a_row;
#pragma unroll
      for (int axis = 0; axis < Rank; ++axis) a_rows_[i] += corners_[i][axis] * windows.input_strides[axis];
    }
  }

  void load(int step, u32 stage) const {
    const int piece = step * 8 + threadIdx.x % 8;
    const int tap = smaller(piece / tiling_.pieces_in_tap, static_cast<int>(tiling_.taps) - 1);
    const int channel = (piece - tap * static_cast<int>(tiling_.pieces_in_tap)) * kElements;
    const int bytes = clamp(tiling_.depth - channel, 0, kElements) * sizeof(T);
    int offset[kAxes];
    windows_.offset_of(tap, offset);
    i64 distance = channel;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) distance += offset[axis] * windows_.input_strides[axis];

#pragma unroll
    for (int i = 0; i < Rows / kRowsApart; ++i) {
      bool inside = bytes > 0;
#pragma unroll
      for (int axis = 0; axis < Rank; ++axis)
        inside &= static_cast<u32>(corners_[i][axis] + offset[axis]) < static_cast<u32>(windows_.input[axis]);
      copy_async(piece_address(stage, threadIdx.x / 8 + i * kRowsApart, threadIdx.x % 8),
                 inside ? a_rows_[i] + distance : b_, inside ? bytes : 0);
    }
    const T* b = b_ + tap * strides_.b_tap + (bytes > 0 ? channel : 0);
#pragma unroll
    for (int i = 0; i < Columns / kRowsApart; ++i) {
      const int row = threadIdx.x / 8 + i * kRowsApart;
      copy_async(piece_address(stage, Rows + row, threadIdx.x % 8),
                 b + smaller(left_ + row, tiling_.columns - 1) * strides_.b_row, bytes);
    }
  }

 private:
  const T* a_rows_[Rows / kRowsApart];
  int corners_[Rows / kRowsApart][kAxes];
  const T* b_;
  const ProductStrides& strides_;
  const Tiling& tiling_;
  const Windows<Rank>& windows_;
  int left_;
};

// Warps stand two abreast, each with 32 rows and half the columns.
template <int Rows, int Columns, int Split, int Stages, bool Exact, class T, int Rank, class Store>
__forceinline__ void warp_product(const T* a, const T* b, const ProductStrides& strides, const Tiling& tiling,
                                  const Windows<Rank>& windows, const Store& store) {
  constexpr int kThreads = 2 * Rows;
  constexpr int kPairs = Columns / 32;  // Of 8-column tiles, in one warp.
  constexpr int kStageBytes = (Rows + Columns) * 128;
  const u32 shared = shared_address(dynamic_shared());
  const int lane = threadIdx.x % 32;
  const int warp_top = threadIdx.x / 64 * 32;
  const int warp_left = threadIdx.x / 32 % 2 * (Columns / 2);

  const Tile tile = Tile::of_block<Rows, Columns, Split>(tiling);
  const StageLoader<T, Rows, Columns, kThreads, Rank> loader(a, b, strides, tiling, windows, tile);
  TileStore<Rows, Columns, Split, kThreads, Store> output(tiling, tile, store);
  output.start();
  wait_for_producers();
#pragma unroll
  for (int step = 0; step < Stages - 1; ++step) {
    if (step < tile.steps) loader.load(tile.first_step + step, shared + step * kStageBytes);
    commit_copies();
  }
  output.fetch_early();

  TileSum<T, Exact> sums[2][2 * kPairs];
#pragma unroll 1
  for (int step = 0; step < tile.steps; ++step) {
    wait_for_copies<Stages - 2>();
    __syncthreads();  // This step's stage has arrived, and every warp is done with the one that is refilled next.
    if (const int ahead = step + Stages - 1; ahead < tile.steps)
      loader.load(tile.first_step + ahead, shared + ahead % Stages * kStageBytes);
    commit_copies();

    const u32 stage = shared + step % Stages * kStageBytes;
#pragma unroll
    for (int piece = 0; piece < 8; piece += 2) {
      Fragment<T> left[2];
#pragma unroll
      for (int m = 0; m < 2; ++m)
        left[m] = Fragment<T>(load_blocks(piece_address(stage, warp_top + 16 * m + lane % 16, piece + lane / 16)));
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const int row = Rows + warp_left + 16 * pair + lane / 16 * 8 + lane % 8;
        const Fragment<T> right(load_blocks(piece_address(stage, row, piece + lane / 8 % 2)));
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i / 2][2 * pair + i % 2].add(left[i / 2], right, i % 2);
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * kPairs; ++i) sums[i % 2][i / 2].settle();
  }

  output.begin_staging();
#pragma unroll
  for (int n = 0; n < 2 * kPairs; ++n)
#pragma unroll
    for (int eighth = 0; eighth < 4; ++eighth) {
      const auto& sum = sums[eighth / 2][n];
      output.stage(warp_top + 8 * eighth + lane / 4, warp_left + 8 * n + lane % 4 * 2, sum[eighth % 2 * 2],
                   sum[eighth % 2 * 2 + 1]);
    }
  output.finish();
}

}  // namespace ortx::device
