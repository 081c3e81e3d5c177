// GEMM and implicit-GEMM convolution on sm_90a, a block to a tile. This is the form for problems too small to keep the
// GPU busy, so it has split-K: the SplitK blocks of a cluster then share one tile.
//
//   Warps 0 to 3       Consumers: a warpgroup that multiplies rows 0 to 63 of the tile, and then runs the epilogue.
//   Warps 4 to 7       With a TileM of 128, the same for rows 64 to 127.
//   The last two warps The producers, of B and of A. They exit when they have issued their loads.
//
// Barriers:
//   __syncthreads    Nobody uses an mbarrier before it is initialised.
//   full and empty   Each stage of operands. See pipeline.cuh.
//   The epilogue's   With split-K, the sums on their way between the blocks. See cluster_store.cuh.
//
// Under PDL the block starts while the previous kernel runs. Until wait_for_producers it reads only constant weights.
#pragma once

#include "cuda_ops/matrix/cluster_store.cuh"
#include "cuda_ops/matrix/pipeline.cuh"

namespace ortx::device {

template <int TileM, int TileN, int SplitK, int KBytes, class T, class Mma, int Rank, class Norm, class Store>
__forceinline__ void warpgroup_gemm(const TensorMap& a, const TensorMap& b, const TmaFeed& feed, const Tiling& tiling,
                                    const Windows<Rank>& windows, const Norm& norm, const Store& store) {
  static_assert(TileM == 64 || TileM == 128, "each of one or two warpgroups has 64 rows");
  static_assert(TileN / 2 <= 128, "a thread keeps TileN / 2 sums in registers");
  constexpr int kConsumers = TileM / 16;                             // Warps.
  constexpr int kRegisters = TileM == 64 || TileN > 128 ? 144 : 72;  // For sums and operands, of 168 or 96.
  using Output = Conditional<SplitK == 1, RegisterStore<1, TileN, kRegisters, Store>,
                             ClusterStore<32 * kConsumers, TileN, SplitK, kRegisters, Store>>;
  const int warp = warp_index();
  Tile tile = Tile::of_block<TileM, TileN, SplitK>(tiling);
  const Operands<T, Rank> operands{a, b, feed, tiling, windows};
  Pipeline<TileM, TileN, KBytes, 1, false> pipeline(tiling);

  if (is_elected()) {
    if (warp >= kConsumers) (warp == kConsumers ? b : a).prefetch_descriptor();
    if constexpr (SplitK > 1)
      if (warp == kConsumers) Output::init(tiling);
    pipeline.init(warp, kConsumers + 2, kConsumers);
  }
  __syncthreads();
  if constexpr (SplitK > 1) arrive_at_cluster();

  if (warp >= kConsumers) {
    if (warp == kConsumers && is_elected()) pipeline.fill_b(operands, tile, true);
    if (warp > kConsumers && is_elected()) pipeline.fill_a(operands, tile, true);
    if constexpr (SplitK > 1) wait_for_cluster();
    return;
  }

  tile.top += warp / 4 * 64;
  wait_for_producers();
  // A small tile has the registers to leave the moments in flight, as the mainloop starts.
  constexpr bool kIsSmall = TileM * TileN <= 128 * 64;
  constexpr int kHeld = !kIsSmall ? 2 : TileM == 64 ? 8 : 6;
  RowFactors<1, kHeld, Norm> factors(norm, tiling, tile);
  Output output(tiling, tile, store);
  if constexpr (!kIsSmall) factors.settle();
  typename Mma::Sum sums[1][TileN / 2] = {};
  pipeline.template multiply<Mma>(sums, warp / 4 * 64, tile.k_tiles);
  if constexpr (kIsSmall) factors.settle();
  pipeline.finish(sums);
  factors.apply(sums);

  auto watcher = store.tap.writer();
  output.finish(sums, watcher);
  watcher.template finish<32>(blockIdx.x * kConsumers + warp);
}

}  // namespace ortx::device
