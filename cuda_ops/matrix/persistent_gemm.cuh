// Large GEMMs and implicit-GEMM convolutions on sm_90a, as a persistent ping-pong kernel. One block stays on each
// multiprocessor and works through many tiles. Two consumers take turns, so one multiplies while the other stores.
//
//   Warpgroup 0  A consumer: the mainloop and epilogue of the block's first, third, fifth... tile.
//   Warpgroup 1  The same for its second, fourth, sixth...
//   Warpgroup 2  The producers. Two threads issue the TMA loads of all tiles, in order, into one ring of stages.
//
// Barriers, beside those of persistent_block.cuh:
//   Named barrier 1, 2  The turn of warpgroup 0, 1 at the ring. The other arrives once it has issued its last wgmma.
#pragma once

#include "cuda_ops/matrix/persistent_block.cuh"

namespace ortx::device {

template <int TileM, int TileN, int Multicast, int KBytes, class T, class Mma, int Rank, class Norm, class Store>
__forceinline__ void persistent_gemm(const TensorMap& a, const TensorMap& b, const TmaFeed& feed, const Tiling& tiling,
                                     const Windows<Rank>& windows, const Norm& norm, const Store& store) {
  static_assert(TileM / 64 * TileN / 2 <= 128, "a consumer keeps a whole tile's sums in its 232 registers");
  using Block = PersistentBlock<2, false, TileM, TileN, KBytes, Multicast>;
  using Output = typename Block::template Output<TileM / 64, Store>;
  constexpr int kWarpsOnStage = 4;
  Block block{tiling};
  auto& pipeline = block.pipeline;

  block.run(Operands<T, Rank>{a, b, feed, tiling, windows}, kWarpsOnStage, [&] {
    pipeline.skip(block.group * tiling.k_tiles);
    auto watcher = store.tap.writer();
#pragma unroll 1
    for (int index = block.first + block.group * block.stride; index < tiling.tiles; index += 2 * block.stride) {
      const Tile tile = block.tile_at(windows, index);
      RowFactors<TileM / 64, 2, Norm> factors(norm, tiling, tile);
      Output output(tiling, tile, store);
      typename Mma::Sum sums[TileM / 64][TileN / 2] = {};

      // A barrier's parity tells only one round from the next, so a group waits until the other has had its stages.
      if (index != block.first) asm volatile("bar.sync %0, 256;" ::"r"(1 + block.group) : "memory");
      pipeline.template multiply<Mma>(sums, 0, tiling.k_tiles);
      if (index + block.stride < tiling.tiles) asm volatile("bar.arrive %0, 256;" ::"r"(2 - block.group) : "memory");

      factors.settle();
      pipeline.finish(sums);
      pipeline.skip(tiling.k_tiles);  // The next tile is the other consumer's.
      factors.apply(sums);
      output.finish(sums, watcher);
    }
    watcher.template finish<32>(blockIdx.x * 8 + threadIdx.x / 32);
    Output::drain();
  });
}

}  // namespace ortx::device
