// Products and implicit-GEMM convolutions on sm_90a, a block to a tile. Each warpgroup multiplies 64 rows, and one more
// warp feeds them. This is the form for problems too small to keep the GPU busy, and it can split the depth.
#pragma once

#include "cuda_ops/matrix/ring.cuh"

namespace ortx::device {

template <int Rows, int Columns, int Split, int RowBytes, class T, class Mma, int Rank, class Store>
__forceinline__ void warpgroup_product(const TensorMap& a, const TensorMap& b, const Feeding& feeding,
                                       const Tiling& tiling, const Windows<Rank>& windows, const Store& store) {
  static_assert(Rows % 64 == 0, "a warpgroup has 64 rows");
  constexpr int kMultipliers = 2 * Rows;  // Threads.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  const int lane = threadIdx.x % 32;
  const Tile tile = Tile::of_block<Rows, Columns, Split>(tiling);
  Ring<Rows, Columns, RowBytes, 1> ring(tiling);
  TileStore<Rows, Columns, Split, kMultipliers, Store> output(tiling, tile, store);

  if (threadIdx.x == kMultipliers) {
    b.prefetch_descriptor();
    a.prefetch_descriptor();
  }
  ring.init(kMultipliers / 32);
  output.start();
  __syncthreads();
  if (warp == kMultipliers / 32) {
    if (lane == 0) ring.template fill<T>(a, b, feeding, tiling, windows, tile, true);
    if constexpr (Split > 1) wait_for_cluster();
    return;
  }

  wait_for_producers();
  output.fetch_early();
  float sums[1][Columns / 2] = {};
  ring.template multiply<Mma>(sums, warp / 4 * 64, tile.steps);
  ring.finish(sums);

  output.begin_staging();
#pragma unroll
  for (int i = 0; i < Columns / 2; i += 2)
    output.stage(warp * 16 + i % 4 * 4 + lane / 4, i / 4 * 8 + lane % 4 * 2, sums[0][i], sums[0][i + 1]);
  output.finish();
}

}  // namespace ortx::device
