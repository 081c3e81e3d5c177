// What the two persistent GEMMs share: a block that works through every gridDim.x-th tile, with `Groups` consumer
// warpgroups and then one for the producers. That one gives most of its registers to the others.
//
// Barriers:
//   full and empty  Each stage of operands. See pipeline.cuh.
//   sync_all        At the start, that the mbarriers are initialised. At the end, that no block of a multicast pair
//                   exits while the other may still arrive at its mbarriers.
//
// Under PDL the block starts while the previous kernel runs. Until wait_for_producers it reads only constant weights.
#pragma once

#include "cuda_ops/matrix/pipeline.cuh"
#include "cuda_ops/matrix/register_store.cuh"
#include "cuda_ops/matrix/row_store.cuh"

namespace ortx::device {

// Only where every warpgroup `Shares` every tile may tiles differ in their k-tiles.
template <int Groups, bool Shares, int TileM, int TileN, int KBytes, int Multicast>
struct PersistentBlock {
  static_assert(Groups == 2 || Groups == 3, "the registers are shared out for two or three consumers");
  // They add up to what the block was launched with: 384 x 168, or 512 x 128.
  static constexpr int kConsumerRegisters = Groups == 2 ? 232 : 160;
  static constexpr int kProducerRegisters = Groups == 2 ? 40 : 32;
  static constexpr int kWavesAhead = 2;
  template <int Bands, class Store>
  using Output = Conditional<Store::kWidth == 1, RowStore<Bands, TileN, Store>,
                             RegisterStore<Bands, TileN, kConsumerRegisters - 24, Store>>;

  const Tiling& tiling;
  Pipeline<TileM, TileN, KBytes, Multicast, true> pipeline{tiling};
  const int warp = warp_index();
  const int group = warp / 4;
  const int first = blockIdx.x / Multicast;
  const int stride = gridDim.x / Multicast;

  template <int Rank>
  Tile tile_at(const Windows<Rank>& windows, int index) const {
    Tile tile = Tile::numbered<TileM * Multicast, TileN>(tiling, index);
    if constexpr (Rank > 0 && Shares)
      if (tiling.skips_padding) tile.skip_padding(tiling, windows, TileM * Multicast);
    tile.top += blockIdx.x % Multicast * TileM;
    if (Shares && tiling.parts.value > 1) {
      tile.first_k_tile = tile.k_tiles * tile.batch / tiling.parts;
      tile.k_tiles = tile.k_tiles * (tile.batch + 1) / tiling.parts - tile.first_k_tile;
    }
    return tile;
  }

  // `warps` multiply each stage. The consumers call `consume`, once the previous kernel has ended.
  template <class T, int Rank, class Consume>
  __forceinline__ void run(const Operands<T, Rank>& operands, int warps, const Consume& consume) {
    constexpr int kProducerOfA = 4 * Groups;
    constexpr int kProducerOfB = 4 * Groups + 1;
    if (is_elected()) {
      if (warp == kProducerOfA) operands.a.prefetch_descriptor();
      if (warp == kProducerOfB) operands.b.prefetch_descriptor();
      pipeline.init(warp, 4 * Groups + 4, warps);
    }
    if constexpr (Multicast > 1) __syncthreads();
    sync_all();

    if (group == Groups) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
      if (warp == kProducerOfA && is_elected()) {
        for (int index = first; index < tiling.tiles; index += stride)
          pipeline.fill_a(operands, tile_at(operands.windows, index), index == first);
        pipeline.drain();
      } else if (warp == kProducerOfB && is_elected()) {
        for (int index = first; index < (tiling.b_is_stationary ? first + 1 : tiling.tiles); index += stride) {
          if (Rank == 0 && operands.feed.b_meets_writes) prefetch_ahead(operands, index + kWavesAhead * stride);
          pipeline.fill_b(operands, tile_at(operands.windows, index), index == first);
        }
      }
      __syncwarp();
      sync_all();
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
      wait_for_producers();
      consume();
      sync_all();
    }
  }

  // The blocks that will read one column of B's tiles each bring some of its k-tiles into the L2 cache.
  template <class T, int Rank>
  __forceinline__ void prefetch_ahead(const Operands<T, Rank>& operands, int index) const {
    if (index >= tiling.tiles) return;
    const Tile tile = tile_at(operands.windows, index);
#pragma unroll 1
    for (int k_tile = index % tiling.first_tiles; k_tile < tile.k_tiles; k_tile += tiling.first_tiles.value)
      pipeline.prefetch_b(operands, tile, (tile.first_k_tile + k_tile) * (KBytes / sizeof(T)), 0);
  }

  static void sync_all() {
    if constexpr (Multicast > 1)
      arrive_at_cluster(), wait_for_cluster();
    else
      asm volatile("barrier.sync 0;" ::: "memory");
  }
};

}  // namespace ortx::device
