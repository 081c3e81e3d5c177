// Deep GEMMs and implicit-GEMM convolutions on sm_90a, as a persistent kernel whose warpgroups share each tile. The
// tile is up to twice as large as a ping-pong kernel's, so it asks less of the L2 cache for each multiply-add. In
// return nothing is multiplied during an epilogue, while the producers fill the ring for the next tile.
//
//   Warpgroups 0 to Groups - 1  The consumers. Each multiplies and stores 64 rows of every tile.
//   The last warpgroup          The producers. Two threads issue the TMA loads.
//
// Its barriers are those of persistent_block.cuh.
#pragma once

#include "cuda_ops/matrix/persistent_block.cuh"

namespace ortx::device {

template <int TileM, int TileN, int Multicast, int KBytes, class T, class Mma, int Rank, class Norm, class Store>
__forceinline__ void cooperative_gemm(const TensorMap& a, const TensorMap& b, const TmaFeed& feed, const Tiling& tiling,
                                      const Windows<Rank>& windows, const Norm& norm, const Store& store) {
  constexpr int kGroups = TileM / 64;
  static_assert(TileN / 2 <= (kGroups == 2 ? 128 : 96), "a consumer keeps its sums in registers");
  using Block = PersistentBlock<kGroups, true, TileM, TileN, KBytes, Multicast>;
  using Output = typename Block::template Output<1, Store>;
  Block block{tiling};

  block.run(Operands<T, Rank>{a, b, feed, tiling, windows}, 4 * kGroups, [&] {
    auto watcher = store.tap.writer();
#pragma unroll 1
    for (int index = block.first; index < tiling.tiles; index += block.stride) {
      Tile share = block.tile_at(windows, index);
      share.top += block.group * 64;
      RowFactors<1, kGroups == 2 ? 4 : 2, Norm> factors(norm, tiling, share);
      Output output(tiling, share, store);
      typename Mma::Sum sums[1][TileN / 2] = {};
      block.pipeline.template multiply<Mma>(sums, block.group * 64, share.k_tiles);
      factors.settle();  // While the last wgmmas run.
      block.pipeline.finish(sums);
      factors.apply(sums);
      output.finish(sums, watcher);
    }
    watcher.template finish<32>(blockIdx.x * 4 * kGroups + threadIdx.x / 32);
    Output::drain();
  });
}

}  // namespace ortx::device
