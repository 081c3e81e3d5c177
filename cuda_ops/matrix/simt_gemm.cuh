// float32 GEMM and implicit-GEMM convolution on the CUDA cores (SIMT), a block to a tile. It loads and stores as
// warp_gemm does, with the same barriers, and differs only in how a stage is multiplied.
//
// All warps do the same work. They stand four abreast, each with 64 rows and a quarter of the columns. Lane l has rows
// l / 4 + 8 i, and the pairs of columns at 2 (l % 4) + 8 j. So one load of a warp reads 8 rows of A or 4 of B, which
// the stage's swizzle puts in different banks, and each piece that a lane loads serves 8 or more products of 4 terms.
#pragma once

#include "cuda_ops/matrix/warp_gemm.cuh"

namespace ortx::device {

template <int TileM, int TileN, int SplitK, int Stages, int Rank, class Store>
__forceinline__ void simt_gemm(const float* a, const float* b, const GemmStrides& strides, const Tiling& tiling,
                               const Windows<Rank>& windows, const Store& store) {
  static_assert(TileM % 64 == 0, "a warp has 64 rows");
  static_assert(TileN % 32 == 0, "a warp has a quarter of the columns, in eights");
  static_assert(Stages >= 2, "one stage is filled while another is read");
  constexpr int kThreads = 2 * TileM;
  constexpr int kRows = 8;              // Of a lane,
  constexpr int kColumns = TileN / 16;  // as are these.
  constexpr int kStageBytes = (TileM + TileN) * 128;
  const u32 shared = shared_address(dynamic_shared());
  const int top = threadIdx.x / 128 * 64 + threadIdx.x % 32 / 4;
  const int left = threadIdx.x / 32 % 4 * (TileN / 4) + threadIdx.x % 4 * 2;

  const Tile tile = Tile::of_block<TileM, TileN, SplitK>(tiling);
  const StageLoader<float, TileM, TileN, kThreads, Rank> loader(a, b, strides, tiling, windows, tile);
  TileStore<TileM, TileN, SplitK, kThreads, float, Store> output(tiling, tile, store);
  output.start();

  // The prologue fills all stages but one.
  wait_for_producers();
#pragma unroll
  for (int k_tile = 0; k_tile < Stages - 1; ++k_tile) {
    if (k_tile < tile.k_tiles) loader.load(tile.first_k_tile + k_tile, shared + k_tile * kStageBytes);
    commit_copies();
  }
  output.fetch_early();

  // The mainloop. Each k-tile is summed apart, so that a long sum is as accurate as it is on the tensor cores.
  float sums[kRows][kColumns] = {};
#pragma unroll 1
  for (int k_tile = 0; k_tile < tile.k_tiles; ++k_tile) {
    wait_for_copies<Stages - 2>();
    __syncthreads();
    if (const int ahead = k_tile + Stages - 1; ahead < tile.k_tiles)
      loader.load(tile.first_k_tile + ahead, shared + ahead % Stages * kStageBytes);
    commit_copies();

    // Rows 8 apart have the same swizzle.
    const auto load_piece = [stage = k_tile % Stages * kStageBytes](int row, int eights, int piece) {
      const u8* address = dynamic_shared() + piece_address(stage, row, piece) + eights * 8 * 128;
      return load_vector<4>(reinterpret_cast<const float*>(address));
    };
    float partial[kRows][kColumns];
#pragma unroll
    for (int piece = 0; piece < 8; ++piece) {
      Vector<float, 4> of_b[kColumns];
#pragma unroll
      for (int j = 0; j < kColumns; ++j) of_b[j] = load_piece(TileM + left + j % 2, j / 2, piece);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Vector<float, 4> of_a = load_piece(top, i, piece);
#pragma unroll
        for (int k = 0; k < 4; ++k)
#pragma unroll
          for (int j = 0; j < kColumns; ++j)
            partial[i][j] = piece + k == 0 ? of_a[k] * of_b[j][k] : fmaf(of_a[k], of_b[j][k], partial[i][j]);
      }
    }
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) sums[i / kColumns][i % kColumns] += partial[i / kColumns][i % kColumns];
  }

  // The epilogue.
  output.begin_staging();
#pragma unroll
  for (int i = 0; i < kRows; ++i)
#pragma unroll
    for (int j = 0; j < kColumns; j += 2) output.stage(top + 8 * i, left + 4 * j, sums[i][j], sums[i][j + 1]);
  output.finish(store.tap);
}

}  // namespace ortx::device
