// What the two persistent GEMMs share: a block that works through every gridDim.x-th tile, with `Groups` consumer
// warpgroups and then one for the producer. That one gives most of its registers to the others.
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

template <int Bands, int TileN, class Store>
using PersistentStore =
    Conditional<Store::kWidth == 1, RowStore<Bands, TileN, Store>, RegisterStore<Bands, TileN, Store>>;

template <int Groups, int TileM, int TileN, int KBytes, int Multicast>
struct PersistentBlock {
  static_assert(Groups == 2 || Groups == 3, "the registers are shared out for two or three consumers");

  const Tiling& tiling;
  Pipeline<TileM, TileN, KBytes, Multicast> pipeline{tiling};
  const int group = __shfl_sync(~0U, threadIdx.x / 128, 0);
  const int first = blockIdx.x / Multicast;
  const int stride = gridDim.x / Multicast;

  Tile tile_at(int index) const {
    Tile tile = Tile::numbered<TileM * Multicast, TileN>(tiling, index);
    tile.top += blockIdx.x % Multicast * TileM;
    if (tiling.batch_stride_k > 0) {
      tile.first_k_tile = tile.batch * tiling.batch_stride_k;
      tile.k_tiles = smaller(tiling.batch_stride_k, tiling.k_tiles - tile.first_k_tile);
    }
    return tile;
  }

  // `warps` multiply each stage. The consumers call `consume`, once the previous kernel has ended.
  template <class T, int Rank, class Consume>
  __forceinline__ void run(const Operands<T, Rank>& operands, int warps, const Consume& consume) {
    if (threadIdx.x == 128 * Groups) {
      operands.b.prefetch_descriptor();
      operands.a.prefetch_descriptor();
    }
    pipeline.init(warps);
    if constexpr (Multicast > 1) __syncthreads();
    sync_all();

    // The registers add up to what the block was launched with: 384 x 168, or 512 x 128.
    if (group == Groups) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Groups == 2 ? 40 : 32));
      if (threadIdx.x == 128 * Groups + 32) pipeline.fetch_weights_early(operands, tile_at(first));
      if (threadIdx.x == 128 * Groups) {
        for (int index = first; index < tiling.tiles; index += stride)
          pipeline.fill(operands, tile_at(index), index == first);
        pipeline.drain();
      }
      __syncwarp();
      sync_all();
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Groups == 2 ? 232 : 160));
      wait_for_producers();
      consume();
      sync_all();
    }
  }

  static void sync_all() {
    if constexpr (Multicast > 1)
      arrive_at_cluster(), wait_for_cluster();
    else
      asm volatile("barrier.sync 0;" ::: "memory");
  }
};

}  // namespace ortx::device
