// Large GEMMs and implicit-GEMM convolutions on sm_90a. One block stays on each multiprocessor and works through
// many tiles. Its two warpgroups take turns (ping-pong), so that one multiplies while the other stores; a third feeds
// both.
#pragma once

#include "cuda_ops/matrix/pipeline.cuh"

namespace ortx::device {

// Stores a warpgroup's sums straight from the registers. The host has prepacked B's rows so that the columns of a lane
// come in runs of the Store's width. Operands are fetched a strip of 32 columns ahead.
template <int Bands, int TileN, class Store>
class RegisterStore {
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
  const int group = __shfl_sync(~0U, threadIdx.x / 128, 0);
  const int first = blockIdx.x / Multicast;
  const int stride = gridDim.x / Multicast;
  const auto tile_at = [&](int index) {
    Tile tile = Tile::numbered<TileM * Multicast, TileN>(tiling, index);
    tile.top += blockIdx.x % Multicast * TileM;
    return tile;
  };
  // Neither block of a cluster may start, or end, while the other could reach into its shared memory too early or late.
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
  pipeline.init(4);
  if constexpr (Multicast > 1) __syncthreads();
  sync_all();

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
      pipeline.skip(tiling.k_tiles);
      output.finish(sums);
    }
    sync_all();
  }
}

}  // namespace ortx::device
