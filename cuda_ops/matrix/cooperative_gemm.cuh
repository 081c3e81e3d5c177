// Deep GEMMs and implicit-GEMM convolutions on sm_90a, as a persistent kernel whose warpgroups share each tile. The
// tile is up to twice as large as a ping-pong kernel's, so it asks less of the L2 cache for each multiply-add. In
// return nothing is multiplied during an epilogue, while the producer fills the ring for the next tile.
//
//   Warpgroups 0 to Groups - 1  The consumers. Each multiplies and stores 64 rows of every tile.
//   The last warpgroup          The producer. One thread issues the TMA loads. It gives most of its registers away.
//
// Barriers:
//   full and empty  Each stage of operands. See pipeline.cuh.
//   sync_all        At the start, that the mbarriers are initialised. At the end, that no block of a multicast pair
//                   exits while the other may still arrive at its mbarriers.
#pragma once

#include "cuda_ops/matrix/persistent_gemm.cuh"

namespace ortx::device {

template <int TileM, int TileN, int Multicast, int KBytes, class T, class Mma, int Rank, class Store>
__forceinline__ void cooperative_gemm(const TensorMap& a, const TensorMap& b, const TmaFeed& feed, const Tiling& tiling,
                                      const Windows<Rank>& windows, const Store& store) {
  constexpr int kGroups = TileM / 64;
  static_assert(kGroups == 2 || kGroups == 3, "the registers are shared out for two or three consumers");
  static_assert(TileN / 2 <= (kGroups == 2 ? 128 : 96), "a consumer keeps its sums in registers");
  const int group = __shfl_sync(~0U, threadIdx.x / 128, 0);
  const int first = blockIdx.x / Multicast;
  const int stride = gridDim.x / Multicast;
  const auto tile_at = [&](int index) {
    Tile tile = Tile::numbered<TileM * Multicast, TileN>(tiling, index);
    tile.top += blockIdx.x % Multicast * TileM;
    return tile;
  };
  const auto sync_all = [] {
    if constexpr (Multicast > 1)
      arrive_at_cluster(), wait_for_cluster();
    else
      asm volatile("barrier.sync 0;" ::: "memory");
  };

  Pipeline<TileM, TileN, KBytes, Multicast> pipeline(tiling);
  if (threadIdx.x == 128 * kGroups) {
    b.prefetch_descriptor();
    a.prefetch_descriptor();
  }
  pipeline.init(4 * kGroups);
  if constexpr (Multicast > 1) __syncthreads();
  sync_all();

  // The registers add up to what the block was launched with: 384 x 168, or 512 x 128.
  if (group == kGroups) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kGroups == 2 ? 40 : 32));
    if (threadIdx.x == 128 * kGroups) {
      for (int index = first; index < tiling.tiles; index += stride)
        pipeline.template fill<T>(a, b, feed, tiling, windows, tile_at(index), index == first);
      pipeline.drain();
    }
    __syncwarp();
    sync_all();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kGroups == 2 ? 232 : 160));
    wait_for_producers();
    auto watcher = store.tap.writer();
#pragma unroll 1
    for (int index = first; index < tiling.tiles; index += stride) {
      Tile share = tile_at(index);
      share.top += group * 64;
      PersistentStore<1, TileN, Store> output(tiling, share, store);
      typename Mma::Sum sums[1][TileN / 2] = {};
      pipeline.template multiply<Mma>(sums, group * 64, tiling.k_tiles);
      pipeline.finish(sums);
      output.finish(sums, watcher);
    }
    watcher.template finish<32>(blockIdx.x * 4 * kGroups + threadIdx.x / 32);
    sync_all();
  }
}

}  // namespace ortx::device
