// The mainloop of the wgmma GEMMs: a ring of stages in shared memory, which two producers fill through TMA and consumer
// warpgroups empty. A stage is one k-tile: TileM rows of A and TileN rows of B, each KBytes long. Where B is
// stationary, a block's tiles all have the same columns, and B's k-tiles come once, with the first tile, and stay.
//
// Each producer is one thread of a warp of its own, one for A and one for B. A lone thread would take longer over a
// small k-tile's loads than the tensor cores over its products.
//
// Each stage has two mbarriers:
//   full   The consumers wait on it. Its phase ends when A's producer has announced the bytes of both operands, and TMA
//          has delivered them all. Bytes may arrive before they are announced.
//   empty  The producers wait on it. Its phase ends when each consumer warp has arrived, which a warp does once its
//          wgmmas no longer read the stage.
#pragma once

#include "cuda_ops/device/wgmma.cuh"
#include "cuda_ops/matrix/tiles.cuh"

namespace ortx::device {

// A place in the ring. Each thread keeps its own.
struct PipelineState {
  int stage = 0;
  u32 laps = 0;

  void advance(int stages) {
    if (++stage == stages) stage = 0, ++laps;
  }
  void skip(int k_tiles, int stages) {
    laps += (stage + k_tiles) / stages;
    stage = (stage + k_tiles) % stages;
  }
};

// Where a GEMM's k-tiles come from.
template <class T, int Rank>
struct Operands {
  const TensorMap& a;
  const TensorMap& b;
  const TmaFeed& feed;
  const Tiling& tiling;
  const Windows<Rank>& windows;
};

// Goes through a tile's k-tiles, with no division on the way. Taps go round fastest, so the pixels that neighbouring
// windows share are still in the L2 cache.
template <int KBytes, class T, int Rank>
class KTileWalk {
  static constexpr int kChannels = KBytes / sizeof(T);

 public:
  KTileWalk(const Operands<T, Rank>& from, const Tile& tile)
      : windows_(from.windows), first_tap_(tile.first_tap), end_tap_(tile.first_tap + tile.taps) {
    const int index = tile.first_k_tile;
    const bool has_all_taps = tile.taps == static_cast<int>(from.tiling.taps.value);
    const int piece = Rank == 0 ? index : has_all_taps ? index / from.tiling.taps : index / tile.taps;
    channel = piece * kChannels;
    tap = Rank == 0 ? 0 : first_tap_ + index - piece * tile.taps;
    offset_of(windows_, first_tap_, offset);
    first_offset_ = offset[0];
    offset_of(windows_, tap, offset);
  }

  void advance() {
    const bool wraps = Rank == 0 || ++tap == end_tap_;
    bool carries = true;
#pragma unroll
    for (int axis = Rank - 1; axis >= 0; --axis) {
      const auto step = static_cast<int>(windows_.dilations[axis]);
      offset[axis] += carries ? step : 0;
      carries = offset[axis] == step * static_cast<int>(windows_.kernel[axis].value);
      offset[axis] = axis == 0 ? (wraps ? first_offset_ : offset[0]) : carries ? 0 : offset[axis];
    }
    if (wraps) channel += kChannels;
    if (wraps && Rank > 0) tap = first_tap_;
  }

  int channel;
  int tap;
  int offset[Windows<Rank>::kAxes] = {};  // Of the tap, from its window's corner.

 private:
  const Windows<Rank>& windows_;
  int first_tap_;
  int end_tap_;
  int first_offset_;  // Along the outermost axis.
};

// With `Multicast` of 2, the blocks of a cluster have tiles one above the other, and each multicasts half of B to both.
// So a stage is empty only when the consumers of both blocks have released it.
//
// A block that `Persists` has further tiles. Any other frees no stage in its last lap, and so need not wait for its
// wgmmas there.
template <int TileM, int TileN, int KBytes, int Multicast, bool Persists>
class Pipeline {
  static_assert(KBytes == 32 || KBytes == 64 || KBytes == 128, "a row is as long as one of TMA's swizzles");
  static_assert(TileM % 64 == 0 && TileM <= 256, "a wgmma has 64 rows, and a TMA box up to 256");
  static_assert(TileN % 8 == 0 && TileN <= 256, "a wgmma has up to 256 columns, in eights");
  static_assert(Multicast == 1 || Multicast == 2, "load_weights writes to a cluster of two");
  static_assert(TileN / Multicast % 8 == 0, "the swizzle repeats every 8 rows, and each share of B starts it anew");
  static constexpr int kABytes = TileM * KBytes;
  static constexpr int kBBytes = TileN * KBytes;

 public:
  explicit Pipeline(const Tiling& tiling)
      : a_(shared_address(dynamic_shared())),
        b_(a_ + tiling.stages * kABytes),
        stages_(tiling.stages),
        b_is_stationary_(tiling.b_is_stationary),
        full_(Barrier{a_ + tiling.barrier_offset}[1]),  // The first is the epilogue's.
        empty_(full_[stages_]) {}

  // One thread of each of the block's `warps` calls this, and the block must then synchronise. `consumers` are the
  // warps of each block that multiply each stage.
  void init(int warp, int warps, int consumers) const {
#pragma unroll 1
    for (int stage = warp; stage < stages_; stage += warps) {
      full_[stage].init(1);
      empty_[stage].init(consumers * Multicast);
    }
    publish_barriers();
  }

  // The loop of A's producer over one tile. `is_first` says that it is the block's first.
  template <class T, int Rank>
  __forceinline__ void fill_a(const Operands<T, Rank>& from, const Tile& tile, bool is_first) {
    __builtin_assume(tile.k_tiles > 0);
    int corner[Windows<Rank>::kAxes];
    const int image = corner_of(from.windows, tile.top, corner);
    const int batch = tile.batch * from.feed.a_batch_stride;
    const int bytes = kABytes + (is_first || !b_is_stationary_ ? kBBytes : 0);
    KTileWalk<KBytes, T, Rank> at(from, tile);
    if (is_first) wait_for_producers();

#pragma unroll 1
    for (int k_tile = 0; k_tile < tile.k_tiles; ++k_tile, at.advance(), state_.advance(stages_)) {
      wait_until_empty();
      const u32 to = a_ + state_.stage * kABytes;
      if constexpr (Rank == 0)
        from.a.load_box(to, full_[state_.stage], at.channel, tile.top, batch);
      else
        from.a.load_im2col(to, full_[state_.stage], batch + at.channel, image, corner, at.offset);
      full_[state_.stage].arrive_expecting(bytes);
    }
  }

  // The same for B. Weights do not depend on the kernel before this one, so under PDL those of the first k-tiles are on
  // their way while it still runs, and the rest may be brought into the L2 cache.
  template <class T, int Rank>
  __forceinline__ void fill_b(const Operands<T, Rank>& from, const Tile& tile, bool is_first) {
    const TmaFeed& feed = from.feed;
    const int row = row_of_b(from, tile);
    const int plane = plane_of_b(from, tile);
    const bool in_groups = Rank == 0 && feed.b_group_shift > 0;
    const u64 policy = eviction_policy(feed.streams_b);
    KTileWalk<KBytes, T, Rank> at(from, tile);
    int k_tile = 0;
    const auto load_until = [&](int end) {
#pragma unroll 1
      for (; k_tile < end; ++k_tile, at.advance(), state_.advance(stages_)) {
        wait_until_empty();
        const u32 to = b_ + (b_is_stationary_ ? k_tile : state_.stage) * kBBytes + share() * KBytes;
        if (in_groups)
          from.b.template load_groups<Multicast>(to, full_[state_.stage], at.channel, row >> feed.b_group_shift,
                                                 policy);
        else
          from.b.template load_weights<Multicast>(to, full_[state_.stage], at.channel, row, plane + at.tap, policy);
      }
    };

    if (is_first) {
      load_until(smaller(feed.early_k_tiles, tile.k_tiles));
      auto ahead = at;
#pragma unroll 1
      for (int rest = feed.prefetches_all_of_b ? tile.k_tiles - k_tile : 0; rest > 0; --rest, ahead.advance())
        prefetch_b(from, tile, ahead.channel, ahead.tap);
      wait_for_producers();
    }
    load_until(tile.k_tiles);
  }

  // Brings one k-tile of B into the L2 cache.
  template <class T, int Rank>
  __forceinline__ static void prefetch_b(const Operands<T, Rank>& from, const Tile& tile, int channel, int tap) {
    if (Rank == 0 && from.feed.b_group_shift > 0)
      from.b.prefetch_groups(channel, row_of_b(from, tile) >> from.feed.b_group_shift);
    else
      from.b.prefetch_box(channel, row_of_b(from, tile), plane_of_b(from, tile) + tap);
  }

  // A's producer calls this last. The other block's consumers arrive at this one's barriers, which must still be there:
  // a relaxed barrier of the cluster may overtake those arrivals.
  void drain() {
    if constexpr (Multicast > 1)
      for (int i = 0; i < stages_; ++i, state_.advance(stages_)) wait_until_empty();
  }

  // The consumers' loop. It starts a warpgroup's wgmmas, for `Bands` of 64 rows from `top`, and leaves the last ones
  // running. `Mma::run` is one of 64 x TileN x 32 bytes.
  //
  // A lone warpgroup leaves the tensor cores idle between k-tiles. So the inner loop only adds to addresses, and the
  // outer one goes round the ring.
  template <class Mma, int Bands>
  __forceinline__ void multiply(typename Mma::Sum (&sums)[Bands][TileN / 2], int top, int k_tiles) {
    __builtin_assume(k_tiles > 0);
    bool releases = false;  // The stage before this one.
    pin(sums);
#pragma unroll 1
    for (int done = 0; done < k_tiles;) {
      const int count = smaller(k_tiles - done, stages_ - state_.stage);
      const bool is_refilled = Persists || done + count < k_tiles;
      const int parity = state_.laps % 2;
      const u32 end = full_[state_.stage + count].address;
      u64 left = matrix_descriptor<KBytes>(a_ + state_.stage * kABytes + top * KBytes);
      u64 right = matrix_descriptor<KBytes>(b_ + (b_is_stationary_ ? done : state_.stage) * kBBytes);
      Barrier full = full_[state_.stage];
      bool is_full = false;
#pragma unroll 1
      do {
        if (!is_full) full.wait(parity);
        if constexpr (!Persists) is_full = full[1].has_ended(parity);  // The answer comes while the wgmmas are issued.
        wgmma_fence();
#pragma unroll
        for (int byte = 0; byte < KBytes; byte += 32)
#pragma unroll
          for (int band = 0; band < Bands; ++band)
            Mma::run(sums[band], moved(left, band * 64 * KBytes + byte), moved(right, byte));
        wgmma_commit();

        if (releases) {
          wgmma_wait<1>();  // This k-tile may still be running, but the one before it is done with its stage.
          release_latest();
        }
        releases = is_refilled;
        latest_ = full[stages_];
        left = moved(left, kABytes);
        right = moved(right, kBBytes);
        full = full[1];
      } while (full.address != end);

      done += count;
      state_.stage += count - 1;
      state_.advance(stages_);
    }
  }

  // After this the sums may be read.
  template <class Sum, int Bands>
  __forceinline__ void finish(Sum (&sums)[Bands][TileN / 2]) const {
    wgmma_wait<0>();
    // This never runs. Without it, an epilogue that starts by rounding to 16 bits makes ptxas serialise every wgmma.
    if (stages_ < 0) wgmma_wait<0>();
    pin(sums);
    if constexpr (Persists) release_latest();
  }

  // Passes over the stages that another warpgroup consumes.
  void skip(int k_tiles) { state_.skip(k_tiles, stages_); }

 private:
  // Where the rows of B that this block fetches start, within the tile.
  static int share() { return blockIdx.x % Multicast * (TileN / Multicast); }
  template <class T, int Rank>
  static int row_of_b(const Operands<T, Rank>& from, const Tile& tile) {
    return tile.left + share() + (Rank == 0 ? 0 : tile.batch * from.feed.b_batch_stride);
  }
  template <class T, int Rank>
  static int plane_of_b(const Operands<T, Rank>& from, const Tile& tile) {
    return Rank == 0 ? tile.batch * from.feed.b_batch_stride : 0;
  }

  void wait_until_empty() const {
    if (state_.laps > 0) empty_[state_.stage].wait((state_.laps - 1) % 2);
  }

  // One arrival for each warp, at each block that writes the stage.
  void release_latest() const {
    const int lane = threadIdx.x % 32;
    if (Multicast == 1 && lane == 0) latest_.arrive();
    if (Multicast > 1 && lane < Multicast) latest_.arrive_in_block(lane);
  }

  u32 a_;
  u32 b_;
  int stages_;
  bool b_is_stationary_;
  Barrier full_;
  Barrier empty_;
  PipelineState state_;
  Barrier latest_{};  // The `empty` of the stage that the running wgmmas read.
};

}  // namespace ortx::device
