// GEMM and implicit-GEMM convolution on sm_90a, a block to a tile. Each warpgroup multiplies 64 rows, and one more
// warp feeds them. This is the form for problems too small to keep the GPU busy, and it has split-K.
#pragma once

#include "cuda_ops/matrix/pipeline.cuh"

namespace ortx::device {

template <int TileM, int TileN, int SplitK, int KBytes, class T, class Mma, int Rank, class Store>
__forceinline__ void warpgroup_gemm(const TensorMap& a, const TensorMap& b, const TmaFeed& feed, const Tiling& tiling,
                                    const Windows<Rank>& windows, const Store& store) {
  static_assert(TileM % 64 == 0, "a warpgroup has 64 rows");
  constexpr int kConsumers = 2 * TileM;  // Threads.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  const int lane = threadIdx.x % 32;
  const Tile tile = Tile::of_block<TileM, TileN, SplitK>(tiling);
  Pipeline<TileM, TileN, KBytes, 1> pipeline(tiling);
  TileStore<TileM, TileN, SplitK, kConsumers, Store> output(tiling, tile, store);

  if (threadIdx.x == kConsumers) {
    b.prefetch_descriptor();
    a.prefetch_descriptor();
  }
  pipeline.init(kConsumers / 32);
  output.start();
  __syncthreads();
  if (warp == kConsumers / 32) {
    if (lane == 0) pipeline.template fill<T>(a, b, feed, tiling, windows, tile, true);
    if constexpr (SplitK > 1) wait_for_cluster();
    return;
  }

  wait_for_producers();
  output.fetch_early();
  float sums[1][TileN / 2] = {};
  pipeline.template multiply<Mma>(sums, warp / 4 * 64, tile.k_tiles);
  pipeline.finish(sums);

  output.begin_staging();
#pragma unroll
  for (int i = 0; i < TileN / 2; i += 2)
    output.stage(warp * 16 + i % 4 * 4 + lane / 4, i / 4 * 8 + lane % 4 * 2, sums[0][i], sums[0][i + 1]);
  output.finish();
}

}  // namespace ortx::device
