// The epilogue of a persistent GEMM whose rows cannot be stored as vectors, such as logits of odd width. Straight from
// the registers, a store would touch 8 rows and fill no sector. So each warp turns its sums round in shared memory,
// and then stores 32 neighbours at a time.
#pragma once

#include "cuda_ops/matrix/tiles.cuh"

namespace ortx::device {

template <int Bands, int TileN, class Store>
class RowStore {
  static_assert(TileN % 32 == 0, "columns are stored in strips of 32");
  static_assert(Store::kWidth == 1, "each lane stores one column of a strip");
  static constexpr int kRows = 8;
  static constexpr int kWarpBytes = kRows * 32 * sizeof(float);

 public:
  RowStore(const Tiling& tiling, const Tile& tile, const Store& store) : tiling_(tiling), tile_(tile), store_(store) {}

  // Strips go round fastest, so the two stores that share a sector are close in time.
  template <class Sum, class Watcher>
  __forceinline__ void finish(const Sum (&sums)[Bands][TileN / 2], Watcher& watcher) const {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int line = 0; line < 2 * Bands; ++line)
#pragma unroll
      for (int strip = 0; strip < TileN / 32; ++strip) {
        __syncwarp();
#pragma unroll
        for (int n = 0; n < 4; ++n) {
          const Sum* pair = &sums[line / 2][16 * strip + 4 * n + line % 2 * 2];
          store_vector(staged<Sum>(lane / 4, 8 * n + lane % 4 * 2), Vector<Sum, 2>{pair[0], pair[1]});
        }
        __syncwarp();
        store_rows<Sum>(line / 2 * 64 + line % 2 * 8 + threadIdx.x % 128 / 32 * 16, 32 * strip + lane, watcher);
      }
  }

 private:
  // Groups of 8 columns are shuffled by the row, so that no two pairs of a half-warp share banks.
  template <class Sum>
  Sum* staged(int row, int column) const {
    u8* own = dynamic_shared() + tiling_.staging_offset + threadIdx.x / 32 * kWarpBytes;
    return reinterpret_cast<Sum*>(own) + row * 32 + (column ^ row % 4 * 8);
  }

  template <class Sum, class Watcher>
  __forceinline__ void store_rows(int top, int column, Watcher& watcher) const {
    typename Store::Loaded loaded[kRows];
    Vector<Sum, 1> values[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const OutputPlace<Store> place(tiling_, tile_, top + row, column);
      loaded[row] = store_.load(place.row, place.column);
      values[row][0] = *staged<Sum>(row, threadIdx.x % 32);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const OutputPlace<Store> place(tiling_, tile_, top + row, column);
      const auto results = store_.compute(loaded[row], values[row]);
      if (place.inside) watcher.see(results);
      if (place.inside) store_.out.store(store_.rows.split(place.row), place.column, results);
    }
  }

  const Tiling& tiling_;
  const Tile& tile_;
  const Store& store_;
};

}  // namespace ortx::device
