// The usual epilogue of a wgmma GEMM.
#pragma once

#include "cuda_ops/matrix/row_moments.cuh"

namespace ortx::device {

template <class Sum, int Bands, int Count>
const Sum& sum_at(const Sum (&sums)[Bands][Count], int line, int i) {
  return sums[line / 2][i / 2 * 4 + line % 2 * 2 + i % 2];
}
// The column of a line's i-th sum, where B's rows are prepacked for runs of `Run`.
template <int Run>
int column_of(int i) {
  return i / Run * 4 * Run + threadIdx.x % 4 * Run + i % Run;
}

// With no branch. The compiler would move the work on the results behind one, where it cannot overlap with other work.
template <class Store, class Results>
void write_if_inside(const Store& store, const OutputPlace<Store>& place, const Results& results) {
  auto* to = reinterpret_cast<u8*>(store.address(place.row, place.column));
  const auto* words = reinterpret_cast<const u32*>(&results);
  const int inside = place.inside;
  if constexpr (sizeof(Results) % 16 == 0) {
#pragma unroll
    for (int i = 0; i < sizeof(Results) / 4; i += 4)
      asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(inside),
                   "l"(to + 4 * i), "r"(words[i]), "r"(words[i + 1]), "r"(words[i + 2]), "r"(words[i + 3]));
  } else if constexpr (sizeof(Results) == 8) {
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3}; }" ::"r"(inside), "l"(to),
                 "r"(words[0]), "r"(words[1]));
  } else if (place.inside) {
    store.write(place.row, place.column, results);
  }
}

// Stores a warpgroup's sums straight from the registers, a strip of columns at a time. The host has prepacked B's rows
// so that the columns of a lane come in runs of the Store's width.
//
// Operands are fetched before the mainloop, since each would hold up the epilogue for a trip to the L2 cache. Of those
// that vary by row, such as a residual, come as many strips as fit in `Registers`, beside the sums. Those that go by
// column are the same for all eight quads of a warp, so each quad fetches one strip, and shares it when its turn comes.
template <int Bands, int TileN, int Registers, class Store>
class RegisterStore {
  static constexpr int kWidth = Store::kWidth;
  static constexpr int kRun = kWidth > 2 ? kWidth : 2;
  static constexpr int kColumns = kWidth > 8 ? kWidth : 8;  // Of one lane, in a strip.
  static_assert(TileN % (4 * kColumns) == 0 && kColumns % kWidth == 0, "a tile has whole strips of whole vectors");
  static constexpr int kStrips = TileN / (4 * kColumns);
  static_assert(kStrips <= 8, "a quad fetches the operands of one strip");
  static constexpr int kVectors = kColumns / kWidth;
  static constexpr int kLines = 2 * Bands;
  static constexpr int kItems = kLines * kVectors;

  static constexpr int kSpareRegisters =
      Registers - Bands * TileN / 2 - 3 * kVectors * int{sizeof(typename Store::ByColumn)} / 8;
  static constexpr int kFitting = kSpareRegisters / (kItems * ceil_div<int>(sizeof(typename Store::ByRow), 4));
  static constexpr int kAhead = kFitting < 1 ? 1 : kFitting < kStrips ? kFitting : kStrips;

 public:
  __forceinline__ RegisterStore(const Tiling& tiling, const Tile& tile, const Store& store)
      : tiling_(tiling), tile_(tile), store_(store) {
#pragma unroll
    for (int item = 0; item < kAhead * kItems; ++item) fetch_by_row(item / kItems, item % kItems);
#pragma unroll
    for (int i = 0; i < kVectors; ++i)
      by_column_[i] = store.load_by_column(locate(threadIdx.x % 32 / 4 % kStrips, i * kLines).column);
  }

  // `watcher` is a tap's writer.
  template <class Sum, class Watcher>
  __forceinline__ void finish(const Sum (&sums)[Bands][TileN / 2], Watcher& watcher) {
    // Left alone, ptxas starts on every strip at once and runs out of registers for a GELU. So a strip's operands seem
    // to depend on the first result of the strip before it.
    const u32 zero = tiling_.stages >> 16;
    u32 pace = 0;
    LineMoments<Store> moments[kLines];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const int source = (4 * strip + threadIdx.x % 4) | (pace & zero);
      typename Store::ByColumn by_column;
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        const int line = item % kLines;
        if (line == 0) by_column = by_column_[item / kLines];
        if (line == 0 && kStrips > 1) by_column = shuffle(by_column, source);
        const int first = first_column(strip, item);
        Vector<Sum, kWidth> values;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values[i] = sum_at(sums, line, first + i);
        const OutputPlace<Store> place = locate(strip, item);
        const auto results = store_.compute({by_row_[strip % kAhead][item], by_column}, values);
        if (strip + kAhead < kStrips) fetch_by_row(strip + kAhead, item);
        if (item == 0) pace = *reinterpret_cast<const u8*>(&results);
        if (place.inside) watcher.see(results);
        moments[line].see(results, place.inside);
        write_if_inside(store_, place, results);
      }
    }
#pragma unroll
    for (int line = 0; line < kLines; ++line)
      moments[line].write(store_, tiling_, tile_.left / TileN, tile_.top + row_of_line(line));
  }

  static void drain() {}

 private:
  // An item is one vector to store. This is where it starts among the lane's columns.
  static int first_column(int strip, int item) { return kColumns * strip + item / kLines * kWidth; }

  OutputPlace<Store> locate(int strip, int item) const {
    return {tiling_, tile_, row_of_line(item % kLines), column_of<kRun>(first_column(strip, item))};
  }

  __forceinline__ void fetch_by_row(int strip, int item) {
    const OutputPlace<Store> place = locate(strip, item);
    by_row_[strip % kAhead][item] = store_.load_by_row(place.row, place.column);
  }

  const Tiling& tiling_;
  const Tile& tile_;
  const Store& store_;
  typename Store::ByRow by_row_[kAhead][kItems];
  typename Store::ByColumn by_column_[kVectors];
};

}  // namespace ortx::device
