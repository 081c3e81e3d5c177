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
#include "cuda_ops/matrix/row_store.cuh"

namespace ortx::device {

// Stores a warpgroup's sums straight from the registers, a strip of columns at a time. The host has prepacked B's rows
// so that the columns of a lane come in runs of the Store's width.
//
// Operands that vary by row, such as a residual, come from far away, so as many strips of them as there are registers
// for are fetched before the mainloop. Those that go by column are in the L1 cache, and are fetched half a strip ahead.
template <int Bands, int TileN, class Store>
class RegisterStore {
  static constexpr int kWidth = Store::kWidth;
  static constexpr int kRun = kWidth > 2 ? kWidth : 2;
  static constexpr int kColumns = kWidth > 8 ? kWidth : 8;  // Of one lane, in a strip.
  static_assert(TileN % (4 * kColumns) == 0 && kColumns % kWidth == 0, "a tile has whole strips of whole vectors");
  static constexpr int kStrips = TileN / (4 * kColumns);
  static constexpr int kVectors = kColumns / kWidth;
  static constexpr int kLines = 2 * Bands;  // A lane has two in each band, 8 rows apart.
  static constexpr int kItems = kLines * kVectors;

  static constexpr int kSpareRegisters =
      208 - Bands * TileN / 2 - 3 * kVectors * int{sizeof(typename Store::ByColumn)} / 8;
  static constexpr int kFitting = kSpareRegisters / (kItems * ceil_div<int>(sizeof(typename Store::ByRow), 4));
  static constexpr int kAhead = kFitting < 1 ? 1 : kFitting < kStrips ? kFitting : kStrips;

 public:
  __forceinline__ RegisterStore(const Tiling& tiling, const Tile& tile, const Store& store)
      : tiling_(tiling), tile_(tile), store_(store) {
#pragma unroll
    for (int item = 0; item < kAhead * kItems; ++item) fetch_by_row(item / kItems, item % kItems);
    fetch_by_column(0);
  }

  // `watcher` is a tap's writer.
  template <class Sum, class Watcher>
  __forceinline__ void finish(const Sum (&sums)[Bands][TileN / 2], Watcher& watcher) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        if (item == kItems / 2 && strip + 1 < kStrips) fetch_by_column(strip + 1);
        const int line = item % kLines;
        const int first = first_column(strip, item);
        Vector<Sum, kWidth> values;
#pragma unroll
        for (int i = 0; i < kWidth; ++i)
          values[i] = sums[line / 2][(first + i) / 2 * 4 + line % 2 * 2 + (first + i) % 2];
        const OutputPlace<Store> place = locate(strip, item);
        const auto results =
            store_.compute({by_row_[strip % kAhead][item], by_column_[strip % 2][item / kLines]}, values);
        if (strip + kAhead < kStrips) fetch_by_row(strip + kAhead, item);
        if (place.inside) watcher.see(results);
        if (place.inside) store_.out.store(store_.rows.split(place.row), place.column, results);
      }
    }
  }

 private:
  // An item is one vector to store. This is where it starts among the lane's columns.
  static int first_column(int strip, int item) { return kColumns * strip + item / kLines * kWidth; }

  OutputPlace<Store> locate(int strip, int item) const {
    const int line = item % kLines;
    const int first = first_column(strip, item);
    const int row = line / 2 * 64 + line % 2 * 8 + threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
    return {tiling_, tile_, row, static_cast<int>(first / kRun * 4 * kRun + threadIdx.x % 4 * kRun + first % kRun)};
  }

  __forceinline__ void fetch_by_row(int strip, int item) {
    const OutputPlace<Store> place = locate(strip, item);
    by_row_[strip % kAhead][item] = store_.load_by_row(place.row, place.column);
  }

  __forceinline__ void fetch_by_column(int strip) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i)
      by_column_[strip % 2][i] = store_.load_by_column(locate(strip, i * kLines).column);
  }

  const Tiling& tiling_;
  const Tile& tile_;
  const Store& store_;
  typename Store::ByRow by_row_[kAhead][kItems];
  typename Store::ByColumn by_column_[2][kVectors];
};

template <int Bands, int TileN, class Store>
using PersistentStore =
    Conditional<Store::kWidth == 1, RowStore<Bands, TileN, Store>, RegisterStore<Bands, TileN, Store>>;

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
    if (threadIdx.x == 256) {
      for (int index = first; index < tiling.tiles; index += stride)
        pipeline.template fill<T>(a, b, feed, tiling, windows, tile_at(index), index == first);
      pipeline.drain();
    }
    __syncwarp();
    sync_all();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    wait_for_producers();
    pipeline.skip(group * tiling.k_tiles);
    auto watcher = store.tap.writer();
#pragma unroll 1
    for (int index = first + group * stride; index < tiling.tiles; index += 2 * stride) {
      const Tile tile = tile_at(index);
      PersistentStore<TileM / 64, TileN, Store> output(tiling, tile, store);
      typename Mma::Sum sums[TileM / 64][TileN / 2] = {};

      // A barrier's parity tells only one round from the next, so a group waits until the other has had its stages.
      if (index != first) asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
      pipeline.template multiply<Mma>(sums, 0, tiling.k_tiles);
      if (index + stride < tiling.tiles) asm volatile("bar.arrive %0, 256;" ::"r"(2 - group) : "memory");

      pipeline.finish(sums);
      pipeline.skip(tiling.k_tiles);  // The next tile is the other consumer's.
      output.finish(sums, watcher);
    }
    watcher.template finish<32>(blockIdx.x * 8 + threadIdx.x / 32);
    sync_all();
  }
}

}  // namespace ortx::device
