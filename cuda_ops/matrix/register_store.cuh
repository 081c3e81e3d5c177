// The usual epilogue of a persistent GEMM.
#pragma once

#include "cuda_ops/matrix/tiles.cuh"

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
        if (place.inside) store_.write(place.row, place.column, results);
      }
    }
  }

  static void drain() {}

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

}  // namespace ortx::device
