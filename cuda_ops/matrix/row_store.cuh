// The epilogue of a persistent GEMM whose rows cannot be stored as vectors, such as logits of odd width. Straight from
// the registers, a store would touch 8 rows and fill no sector. So a warp writes 8 rows at a time into shared memory,
// each shifted to lie as it will in the output, and TMA copies the whole sectors of each row.
#pragma once

#include "cuda_ops/matrix/register_store.cuh"

namespace ortx::device {

template <int Bands, int TileN, class Store>
class RowStore {
  using Out = typename Store::Out;
  static constexpr int kStrips = ceil_div<int>(sizeof(Out), 4);
  static constexpr int kColumns = TileN / kStrips;
  static_assert(TileN % (16 * kStrips) == 0, "a strip is whole batches, of 16 columns");
  static_assert(Store::kWidth == 1, "a lane computes one element at a time");

 public:
  RowStore(const Tiling& tiling, const Tile& tile, const Store& store) : tiling_(tiling), tile_(tile), store_(store) {}

  // The four lanes that share a row of sums also share its copy.
  template <class Sum, class Watcher>
  __forceinline__ void finish(const Sum (&sums)[Bands][TileN / 2], Watcher& watcher) const {
#pragma unroll
    for (int piece = 0; piece < 2 * Bands * kStrips; ++piece) {
      const int line = piece / kStrips;
      const int left = piece % kStrips * kColumns;
      const int row = row_of_line(line);
      const OutputPlace<Store> start(tiling_, tile_, row, left);
      Out* target = store_.address(start.row, start.column);
      Out* staged = reinterpret_cast<Out*>(dynamic_shared() + tiling_.staging_offset +
                                           threadIdx.x / 4 * staged_row_bytes(TileN) + misalignment(target));

      drain();
      __syncwarp();
#pragma unroll
      for (int first = 0; first < kColumns; first += 16)
        stage(&sum_at(sums, line, (left + first) / 4), row, left + first, staged + first, watcher);
      publish_to_tma();
      __syncwarp();
      if (start.inside) copy_row(staged, target, smaller(tiling_.n - tile_.left - left, kColumns));
    }
  }

  // Waits until TMA has read what this thread gave it. A block must not exit before.
  static void drain() { wait_for_bulk_reads(); }

 private:
  static int misalignment(const Out* address) { return reinterpret_cast<u64>(address) % kSectorBytes; }

  // A lane has two pairs among 16 columns.
  template <class Sum, class Watcher>
  __forceinline__ void stage(const Sum* sums, int row, int left, Out* staged, Watcher& watcher) const {
    const auto column = [](int i) -> int { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; };
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const OutputPlace<Store> place(tiling_, tile_, row, left + column(i));
      const auto results =
          store_.compute(store_.load(place.row, place.column), Vector<Sum, 1>{sums[i / 2 * 4 + i % 2]});
      if (place.inside) watcher.see(results);
      store_vector(staged + column(i), results);
    }
  }

  static __forceinline__ void copy_row(const Out* staged, Out* target, int count) {
    constexpr int kInSector = kSectorBytes / sizeof(Out);
    const int head = smaller<int>((kSectorBytes - misalignment(target)) % kSectorBytes / sizeof(Out), count);
    const int body = (count - head) / kInSector * kInSector;
    if (threadIdx.x % 4 == 0 && body > 0) store_bulk(target + head, shared_address(staged + head), body * sizeof(Out));
#pragma unroll
    for (int first = 0; first < kInSector; first += 4) {
      const int i = first + threadIdx.x % 4;
      if (i < head) target[i] = staged[i];
      if (head + body + i < count) target[head + body + i] = staged[head + body + i];
    }
  }

  const Tiling& tiling_;
  const Tile& tile_;
  const Store& store_;
};

}  // namespace ortx::device
