// GEMM and implicit-GEMM convolution on sm_90a, a block to a tile. This is the form for problems too small to keep the
// GPU busy, so it has split-K: the SplitK blocks of a cluster then share one tile.
//
//   Warps 0 to 3   Consumers: a warpgroup that multiplies rows 0 to 63 of the tile, and then runs the epilogue.
//   Warps 4 to 7   With a TileM of 128, the same for rows 64 to 127.
//   The last warp  The producer. One lane issues all TMA loads but the first weights, and the warp then exits.
//
// Barriers:
//   __syncthreads    Nobody uses an mbarrier before it is initialised.
//   full and empty   Each stage of operands. See pipeline.cuh.
//   The epilogue's   The sums on their way through shared memory. See TileStore in tiles.cuh.
//
// Under PDL the block starts while the previous kernel runs. Until wait_for_producers it reads only constant weights.
#pragma once

#include "cuda_ops/matrix/pipeline.cuh"

namespace ortx::device {

template <int TileM, int TileN, int SplitK, int KBytes, class T, class Mma, int Rank, class Store>
__forceinline__ void warpgroup_gemm(const TensorMap& a, const TensorMap& b, const TmaFeed& feed, const Tiling& tiling,
                                    const Windows<Rank>& windows, const Store& store) {
  static_assert(TileM == 64 || TileM == 128, "each of one or two warpgroups has 64 rows");
  static_assert(TileN / 2 <= 128, "a thread keeps TileN / 2 sums in registers");
  constexpr int kConsumers = 2 * TileM;  // Threads.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  const int lane = threadIdx.x % 32;
  const Tile tile = Tile::of_block<TileM, TileN, SplitK>(tiling);
  const Operands<T, Rank> operands{a, b, feed, tiling, windows};
  Pipeline<TileM, TileN, KBytes, 1> pipeline(tiling);
  TileStore<TileM, TileN, SplitK, kConsumers, typename Mma::Sum, Store> output(tiling, tile, store);

  if (threadIdx.x == kConsumers) {
    b.prefetch_descriptor();
    a.prefetch_descriptor();
  }
  pipeline.init(kConsumers / 32);
  output.start();
  __syncthreads();

  // The producer.
  if (warp == kConsumers / 32) {
    if (lane == 0) pipeline.fill(operands, tile, true);
    if constexpr (SplitK > 1) wait_for_cluster();  // It has arrived there, in `start`, like every thread.
    return;
  }

  // A block that starts late would otherwise issue its first load of A only after all of these.
  if (threadIdx.x == 0) pipeline.fetch_weights_early(operands, tile);
  if (threadIdx.x == 32 && feed.prefetches_all_of_b) pipeline.prefetch_weights(operands, tile);
  __syncwarp();

  // The mainloop.
  wait_for_producers();
  output.fetch_early();
  typename Mma::Sum sums[1][TileN / 2] = {};
  pipeline.template multiply<Mma>(sums, warp / 4 * 64, tile.k_tiles);
  pipeline.finish(sums);

  // The epilogue. A lane has pairs of neighbouring sums, in two rows 8 apart, in every group of 8 columns.
  output.begin_staging();
#pragma unroll
  for (int i = 0; i < TileN / 2; i += 2)
    output.stage(warp * 16 + i % 4 * 4 + lane / 4, i / 4 * 8 + lane % 4 * 2, sums[0][i], sums[0][i + 1]);
  output.finish(store.tap);
}

}  // namespace ortx::device
