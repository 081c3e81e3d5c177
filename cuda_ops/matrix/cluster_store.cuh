// The epilogue of a wgmma GEMM whose K is split over the blocks of a cluster.
#pragma once

#include "cuda_ops/matrix/register_store.cuh"

namespace ortx::device {

// Each block finishes every SplitK-th vector of each thread's sums. So a thread sends its sums to the same thread of
// the other blocks, in the order in which they lie in its registers. The parts are added in a fixed order, so results
// never vary.
//
// The cluster's barrier says that all blocks have started and set up their mbarrier `received`, and that mbarrier
// counts the bytes that have arrived.
template <int Threads, int TileN, int SplitK, int Registers, class Store>
class ClusterStore {
  static constexpr int kWidth = Store::kWidth;
  static constexpr int kRun = kWidth > 2 ? kWidth : 2;  // Neighbouring columns of one lane.
  static constexpr int kPiece = kRun > 4 ? 4 : kRun;    // What is sent at once.
  static constexpr int kOwnRuns = TileN / 2 / kRun / SplitK;
  static constexpr int kItems = kOwnRuns * kRun / kWidth;
  // The operands of so many items fit in `Registers` beside the sums. The others come while the sums travel.
  static constexpr int kFitting = (Registers - TileN / 2) / ceil_div<int>(sizeof(typename Store::Loaded), 4);
  static constexpr int kEarly = kFitting < kItems ? kFitting : kItems;
  static_assert(SplitK % 2 == 0 && TileN / 2 % (kRun * SplitK) == 0, "each block has whole runs, of one line");

 public:
  // One thread calls this. The block then synchronises, and all its threads arrive at the cluster's barrier.
  static void init(const Tiling& tiling) {
    received(tiling).init(1);
    received(tiling).arrive_expecting(Threads * TileN / 2 * sizeof(float));
  }

  // `tile` is the share of this thread's warpgroup.
  __forceinline__ ClusterStore(const Tiling& tiling, const Tile& tile, const Store& store)
      : tiling_(tiling), tile_(tile), store_(store) {
    fetch(0, kEarly);
    wait_for_cluster();
  }

  template <class Sum, class Watcher>
  __forceinline__ void finish(const Sum (&sums)[1][TileN / 2], Watcher& watcher) {
#pragma unroll
    for (int piece = 0; piece < TileN / 2 / kPiece; ++piece) {
      const int run = piece * kPiece / kRun;
      const int first = piece * kPiece % kRun;
      float bits[kPiece];
#pragma unroll
      for (int i = 0; i < kPiece; ++i)
        bits[i] = __builtin_bit_cast(float, sum_at(sums, run % 2, run / 2 * kRun + first + i));
      const u32 to = shared_address(place<Sum>(tile_.part, run / SplitK * kRun + first));
      if constexpr (kPiece == 4)
        send_four(run % SplitK, to, received(tiling_), bits);
      else
        send_pair(run % SplitK, to, received(tiling_), bits[0], bits[1]);
    }

    fetch(kEarly, kItems);
    received(tiling_).wait(0);
    LineMoments<Store> moments;
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const auto results = store_.compute(loaded_[item], gather<Sum>(item));
      const OutputPlace<Store> at = locate(item);
      if (at.inside) watcher.see(results);
      moments.see(results, at.inside);
      write_if_inside(store_, at, results);
    }
    moments.write(store_, tiling_, tile_.left / TileN * (SplitK / 2) + tile_.part / 2,
                  tile_.top + row_of_line(tile_.part % 2));
  }

 private:
  static Barrier received(const Tiling& tiling) { return {shared_address(dynamic_shared()) + tiling.barrier_offset}; }

  __forceinline__ void fetch(int first, int end) {
#pragma unroll
    for (int item = first; item < end; ++item) loaded_[item] = store_.load(locate(item).row, locate(item).column);
  }

  // Of what one block has sent: the i-th of the sums that this thread finishes.
  template <class Sum>
  Sum* place(int part, int i) const {
    const int piece = (part * (kOwnRuns * kRun / kPiece) + i / kPiece) * Threads + threadIdx.x;
    return reinterpret_cast<Sum*>(dynamic_shared() + tiling_.staging_offset) + piece * kPiece + i % kPiece;
  }

  template <class Sum>
  Vector<Sum, kWidth> gather(int item) const {
    constexpr int kStep = kWidth < kPiece ? kWidth : kPiece;
    Vector<Sum, kWidth> total;
#pragma unroll
    for (int part = 0; part < SplitK; ++part)
#pragma unroll
      for (int first = 0; first < kWidth; first += kStep) {
        const auto sums = load_vector<kStep>(place<Sum>(part, item * kWidth + first));
#pragma unroll
        for (int i = 0; i < kStep; ++i) total[first + i] = part == 0 ? sums[i] : total[first + i] + sums[i];
      }
    return total;
  }

  OutputPlace<Store> locate(int item) const {
    const int run = item * kWidth / kRun * SplitK + tile_.part;
    return {tiling_, tile_, row_of_line(tile_.part % 2), column_of<kRun>(run / 2 * kRun + item * kWidth % kRun)};
  }

  const Tiling& tiling_;
  const Tile& tile_;
  const Store& store_;
  typename Store::Loaded loaded_[kItems];
};

}  // namespace ortx::device
