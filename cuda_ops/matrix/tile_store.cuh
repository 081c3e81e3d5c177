// The epilogue of the GEMMs that do not use wgmma.
#pragma once

#include "cuda_ops/matrix/tiles.cuh"

namespace ortx::device {

// Sums go through shared memory, so that each thread ends up with neighbours in a row and stores them as a vector.
// The parts of a split-K sum are added in a fixed order, so results never vary.
//
// The first `Threads` threads call start, fetch_early, begin_staging, stage for each pair of sums, and finish.
//
// Without split-K, named barrier 1 is passed twice: when all have finished reading the operands, whose memory the sums
// take, and when all sums are staged. With split-K, each block owns TileM / SplitK rows, and every block sends its
// partial sums of those rows to the owner's shared memory. The cluster's barrier says that all blocks have started and
// set up their mbarrier `received`, and that mbarrier counts the bytes that have arrived.
template <int TileM, int TileN, int SplitK, int Threads, class Sum, class Store>
class TileStore {
  static_assert(TileN % 32 == 0, "the staging swizzle works on 128 bytes");
  static_assert(SplitK <= 8 && TileM % SplitK == 0, "up to 8 blocks of a cluster own equal numbers of rows");
  static_assert(TileN % Store::kWidth == 0, "a row is stored in whole vectors");
  static constexpr int kWidth = Store::kWidth;
  static constexpr int kOwnRows = TileM / SplitK;
  static constexpr int kAcross = TileN / kWidth;
  static constexpr int kItems = ceil_div(kOwnRows * kAcross, Threads);
  static constexpr int kBatch = kItems % 4 == 0 ? 4 : kItems % 3 == 0 ? 3 : kItems % 2 == 0 ? 2 : 1;
  // A small tile has registers to spare, and fetches its operands before the mainloop instead of after.
  static constexpr bool kFetchesEarly = kItems == kBatch;

 public:
  TileStore(const Tiling& tiling, const Tile& tile, const Store& store)
      : tiling_(tiling), tile_(tile), store_(store), staging_(dynamic_shared() + tiling.staging_offset) {}

  // Every thread of the block calls this first; a __syncthreads must follow before `begin_staging`.
  void start() const {
#if __CUDA_ARCH__ >= 900
    if constexpr (SplitK > 1) {
      if (threadIdx.x == 0) {
        received().init(1);
        publish_barriers();
      }
      arrive_at_cluster();
    }
#endif
  }

  void fetch_early() {
    if constexpr (kFetchesEarly) fetch(0);
  }

  // An unsplit tile is staged where the operands were; a split one has room of its own, which other blocks write.
  void begin_staging() const {
    if constexpr (SplitK == 1) sync_first_threads<Threads>();
#if __CUDA_ARCH__ >= 900
    else {
      // Bytes may arrive before they are announced, but the phase cannot end without this arrival.
      if (threadIdx.x == 0) received().arrive_expecting(TileM * TileN * sizeof(Sum));
      wait_for_cluster();
    }
#endif
  }

  void stage(int row, int column, Sum first, Sum second) const {
    Sum* place = address(tile_.part * kOwnRows + row % kOwnRows, column);
    if constexpr (SplitK == 1) store_vector(place, Vector<Sum, 2>{first, second});
#if __CUDA_ARCH__ >= 900
    else
      send_pair(row / kOwnRows, shared_address(place), received(), __builtin_bit_cast(float, first),
                __builtin_bit_cast(float, second));
#endif
  }

  template <class Tap>
  void finish(const Tap& tap) {
    auto watcher = tap.writer();
    if constexpr (!kFetchesEarly) fetch(0);
    if constexpr (SplitK == 1) sync_first_threads<Threads>();
#if __CUDA_ARCH__ >= 900
    else
      received().wait(0);
#endif
#pragma unroll 1
    for (int first = 0; first < kItems; first += kBatch) {
      if (first > 0) fetch(first);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const Item item = locate(first + i);
        if (!item.inside) continue;
        const auto results = store_.compute(loaded_[i], gather(item));
        watcher.see(results);
        store_.write(item.row, item.column, results);
      }
    }
    watcher.template finish<32>(blockIdx.x * (Threads / 32) + threadIdx.x / 32);
  }

 private:
  // One vector of the output.
  struct Item : OutputPlace<Store> {
    int tile_row;
    int tile_column;
  };

  Item locate(int i) const {
    const bool same_column = Threads % kAcross == 0;
    const u32 index = threadIdx.x + (same_column ? 0 : i * Threads);
    const int tile_row = index / kAcross + (same_column ? i * (Threads / kAcross) : 0);
    const int tile_column = index % kAcross * kWidth;
    Item item{{tiling_, tile_, tile_.part * kOwnRows + tile_row, tile_column}, tile_row, tile_column};
    item.inside &= tile_row < kOwnRows;
    return item;
  }

  // Loads the epilogue's own operands, such as a bias or a residual, for a batch of items.
  void fetch(int first) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Item item = locate(first + i);
      loaded_[i] = store_.load(item.row, item.column);
    }
  }

  // An item's sums, added over the parts of split-K.
  Vector<Sum, kWidth> gather(const Item& item) const {
    constexpr int kRun = kWidth < 4 ? kWidth : 4;
    Vector<Sum, kWidth> sums;
#pragma unroll
    for (int part = 0; part < SplitK; ++part)
#pragma unroll
      for (int first = 0; first < kWidth; first += kRun) {
        const auto run = load_vector<kRun>(address(part * kOwnRows + item.tile_row, item.tile_column + first));
#pragma unroll
        for (int i = 0; i < kRun; ++i) sums[first + i] = part == 0 ? run[i] : sums[first + i] + run[i];
      }
    return sums;
  }

  // The 16-byte pieces are shuffled so that neither a warp's pairs in 8 rows nor its runs along one row share banks.
  Sum* address(u32 row, u32 column) const {
    const u32 piece = column / 4 ^ (column / 32 & 1) ^ (row & 3) << 1;
    return reinterpret_cast<Sum*>(staging_) + row * TileN + piece * 4 + column % 4;
  }

#if __CUDA_ARCH__ >= 900
  Barrier received() const { return {shared_address(dynamic_shared()) + tiling_.barrier_offset}; }
#endif

  const Tiling& tiling_;
  const Tile& tile_;
  const Store& store_;
  u8* staging_;
  typename Store::Loaded loaded_[kBatch];
};

}  // namespace ortx::device
