// Large GEMMs and implicit-GEMM convolutions on sm_90a, as a persistent ping-pong kernel. One block stays on each
// multiprocessor and works through many tiles. Two consumers take turns, so one multiplies while the other stores.
//
//   Warpgroup 0  A consumer: the mainloop and epilogue of the block's first, third, fifth... tile.
//   Warpgroup 1  The same for its second, fourth, sixth...
//   Warpgroup 2  The producer. One thread issues the TMA loads of all tiles, in order, into one ring of stages. The
//                warpgroup gives most of its registers to the consumers.
//
// Barriers:
//   full and empty      Each stage of operands. See pipeline.cuh.
//   Named barrier 1, 2  The turn of warpgroup 0, 1 at the ring. The other arrives once it has issued its last wgmma.
//   sync_all            At the start, that the mbarriers are initialised. At the end, that no block of a multicast pair
//                       exits while the other may still arrive at its mbarriers.
//
// Under PDL the block starts while the previous kernel runs. Until wait_for_producers it reads only constant weights.
#pragma once

#include "cuda_ops/matrix/pipeline.cuh"

namespace ortx::device {

// Stores a warpgroup's sums straight from the registers. The host has prepacked B's rows so that the columns of a lane
// come in runs of the Store's width. Operands are fetched a strip of 32 columns ahead.
template <int Bands, int TileN, class Store>
class RegisterStore {
  static_assert(TileN % 32 == 0, "columns are stored in strips of 32");
  static_assert(8 % Store::kWidth == 0, "a lane has 8 columns of a strip");
  static constexpr int kWidth = Store::kWidth;
  static constexpr int kRun = kWidth > 2 ? kWidth : 2;
  static constexpr int kStrips = TileN / 32;
  static constexpr int kItems = 2 * Bands * 8 / kWidth;  // In a strip.
  static constexpr int kAhead = sizeof(typename Store::Loaded) * kItems > 256 || kStrips == 1 ? 1 : 2;

 public:
  __forceinline__ RegisterStore(const Tiling& tiling, const Tile& tile, const Store& store)
      : tiling_(tiling), tile_(tile), store_(store) {
    fetch(0);
  }

  __forceinline__ void finish(const float (&sums)[Bands][TileN / 2]) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      if (const int next = strip + kAhead - 1; next > 0 && next < kStrips) fetch(next);
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        const int line = item % (2 * Bands);
        const int first = 8 * strip + item / (2 * Bands) * kWidth;  // Among the lane's columns.
        Vector<float, kWidth> values;
#pragma unroll
        for (int i = 0; i < kWidth; ++i)
          values[i] = sums[line / 2][(first + i) / 2 * 4 + line % 2 * 2 + (first + i) % 2];
        const OutputPlace<Store> place = locate(strip, item);
        const auto results = store_.compute(loaded_[strip % kAhead][item], values);
        if (place.inside) store_.out.store(store_.rows.split(place.row), place.column, results);
      }
    }
  }

 private:
  // An item is one vector to store. A lane has two lines in each band, 8 rows apart.
  OutputPlace<Store> locate(int strip, int item) const {
    const int line = item % (2 * Bands);
    const int first = 8 * strip + item / (2 * Bands) * kWidth;
    const int row = line / 2 * 64 + line % 2 * 8 + threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
    return {tiling_, tile_, row, static_cast<int>(first / kRun * 4 * kRun + threadIdx.x % 4 * kRun + first % kRun)};
  }

  __forceinline__ void fetch(int strip) {
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const OutputPlace<Store> place = locate(strip, item);
      loaded_[strip % kAhead][item] = store_.load(place.row, place.column);
    }
  }

  const Tiling& tiling_;
  const Tile& tile_;
  const Store& store_;
  typename Store::Loaded loaded_[kAhead][kItems];
};

template <int TileM, int TileN, int Multicast, int KBytes, class T, class Mma, int Rank, class Store>
__forceinline__ void persistent_gemm(const TensorMap& a, const TensorMap& b, const TmaFeed& feed, const Tiling& tiling,
                                     const Windows<Rank>& windows, const Store& store) {
  static_assert(TileM / 64 * TileN / 2 <= 128, "a consumer keeps a whole tile's sums in its 232 registers");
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
  if (threadIdx.x == 256) {
    b.prefetch_descriptor();
    a.prefetch_descriptor();
  }
  pipeline.init(4);  // Only one warpgroup reads each stage.
  if constexpr (Multicast > 1) __syncthreads();
  sync_all();

  // 128 x 40 + 256 x 232 registers are what the block was launched with: 384 x 168.
  if (group == 2) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 256)
      for (int index = first; index < tiling.tiles; index += stride)
        pipeline.template fill<T>(a, b, feed, tiling, windows, tile_at(index), index == first);
    __syncwarp();
    sync_all();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    wait_for_producers();
    pipeline.skip(group * tiling.k_tiles);
#pragma unroll 1
    for (int index = first + group * stride; index < tiling.tiles; index += 2 * stride) {
      const Tile tile = tile_at(index);
      RegisterStore<TileM / 64, TileN, Store> output(tiling, tile, store);
      float sums[TileM / 64][TileN / 2] = {};

      // A barrier's parity tells only one round from the next, so a group waits until the other has had its stages.
      if (index != first) asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
      pipeline.template multiply<Mma>(sums, 0, tiling.k_tiles);
      if (index + stride < tiling.tiles) asm volatile("bar.arrive %0, 256;" ::"r"(2 - group) : "memory");

      pipeline.finish(sums);
      pipeline.skip(tiling.k_tiles);  // The next tile is the other consumer's.
      output.finish(sums);
    }
    sync_all();
  }
}

}  // namespace ortx::device
