// The mainloop of both wgmma GEMMs: a ring of stages in shared memory, which one producer thread fills through TMA and
// consumer warpgroups empty. A stage is one k-tile: TileM rows of A and TileN rows of B, each KBytes long. Where B is
// stationary, a block's tiles all have the same columns, and B's k-tiles come once, with the first tile, and stay.
//
// Each stage has two mbarriers:
//   full   The consumers wait on it. Its phase ends when the producer has announced the stage's bytes, and TMA has
//          delivered them all.
//   empty  The producer waits on it. Its phase ends when each consumer warp has arrived, which a warp does once its
//          wgmmas no longer read the stage.
//
// A wait names the parity of the phase that must have ended. A new barrier acts as if a phase of parity 1 just had, so
// the producer's first round does not block.
#pragma once

#include "cuda_ops/device/wgmma.cuh"
#include "cuda_ops/matrix/tiles.cuh"

namespace ortx::device {

// A place in the ring, and whether the ring has been gone round an odd number of times. Each thread keeps its own.
struct PipelineState {
  int stage = 0;
  int parity = 0;

  void advance(int stages) {
    if (++stage == stages) stage = 0, parity ^= 1;
  }
  void skip(int k_tiles, int stages) {
    parity ^= (stage + k_tiles) / stages & 1;
    stage = (stage + k_tiles) % stages;
  }
};

// Where a GEMM's k-tiles come from. Taps go round fastest, so the pixels that neighbouring windows share are still in
// the L2 cache.
template <class T, int Rank>
struct Operands {
  const TensorMap& a;
  const TensorMap& b;
  const TmaFeed& feed;
  const Tiling& tiling;
  const Windows<Rank>& windows;

  int early_k_tiles(const Tile& tile) const { return smaller(feed.early_k_tiles, tile.k_tiles); }
  int tap_of(const Tile& tile, int k_tile) const { return (tile.first_k_tile + k_tile) % tiling.taps; }
  int b_row(const Tile& tile) const { return tile.left + (Rank == 0 ? 0 : tile.batch * feed.b_batch_stride); }
  int b_plane(const Tile& tile, int k_tile) const {
    return Rank == 0 ? tile.batch * feed.b_batch_stride : tap_of(tile, k_tile);
  }
};

// With `Multicast` of 2, the blocks of a cluster have tiles one above the other, and each multicasts half of B to both.
// So a stage is empty only when the consumers of both blocks have released it.
template <int TileM, int TileN, int KBytes, int Multicast>
class Pipeline {
  static_assert(KBytes == 32 || KBytes == 64 || KBytes == 128, "a row is as long as one of TMA's swizzles");
  static_assert(TileM % 64 == 0 && TileM <= 256, "a wgmma has 64 rows, and a TMA box up to 256");
  static_assert(TileN % 8 == 0 && TileN <= 256, "a wgmma has up to 256 columns, in eights");
  static_assert(Multicast == 1 || Multicast == 2, "load_weights writes to a cluster of two");
  static_assert(TileN / Multicast % 8 == 0, "the swizzle repeats every 8 rows, and each share of B starts it anew");

 public:
  explicit Pipeline(const Tiling& tiling)
      : base_(shared_address(dynamic_shared())),
        stages_(tiling.stages),
        b_is_stationary_(tiling.b_is_stationary),
        full_(Barrier{base_ + tiling.barrier_offset}[1]),  // The first is TileStore's.
        empty_(full_[stages_]) {}

  // Every thread calls this, and the block must then synchronise. `warps` of each block multiply each stage.
  void init(int warps) const {
    // A warp's lanes would take turns at this, with a fence for each, so the warps share it out instead.
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (threadIdx.x % 32 != 0) return;
#pragma unroll 1
    for (int stage = warp; stage < stages_; stage += blockDim.x / 32) {
      full_[stage].init(1);
      empty_[stage].init(warps * Multicast);
    }
    publish_barriers();
  }

  // Weights do not depend on the kernel before this one, so under PDL those of the first k-tiles are on their way while
  // it still runs. One thread calls this for the block's first tile, and it need not be the producer.
  template <class T, int Rank>
  __forceinline__ void fetch_weights_early(const Operands<T, Rank>& from, const Tile& tile) const {
#pragma unroll 1
    for (int k_tile = 0; k_tile < from.early_k_tiles(tile); ++k_tile) load_b(from, tile, k_tile, k_tile);
  }

  // Brings the rest of them into the L2 cache.
  template <class T, int Rank>
  __forceinline__ static void prefetch_weights(const Operands<T, Rank>& from, const Tile& tile) {
#pragma unroll 1
    for (int k_tile = from.early_k_tiles(tile); k_tile < tile.k_tiles; ++k_tile)
      from.b.prefetch_box(channel_of(from, tile, k_tile), from.b_row(tile), from.b_plane(tile, k_tile));
  }

  // The producer's loop over one tile. `is_first` says that it is the block's first, which has had weights early.
  template <class T, int Rank>
  __forceinline__ void fill(const Operands<T, Rank>& from, const Tile& tile, bool is_first) {
    int corner[Windows<Rank>::kAxes];
    const int image = corner_of(from.windows, tile.top, corner);
    const int early = is_first ? from.early_k_tiles(tile) : 0;
    const int a_batch = tile.batch * from.feed.a_batch_stride;
    if (is_first) wait_for_producers();

    for (int k_tile = 0; k_tile < tile.k_tiles; ++k_tile, state_.advance(stages_)) {
      if (k_tile >= early) {
        empty_[state_.stage].wait(state_.parity ^ 1);
        if (is_first || !b_is_stationary_)
          load_b(from, tile, k_tile, state_.stage);
        else
          full_[state_.stage].arrive_expecting(TileM * KBytes);
      }
      const int channel = channel_of(from, tile, k_tile);
      if constexpr (Rank == 0) {
        from.a.load_box(a_address(state_.stage, 0), full_[state_.stage], channel, tile.top, a_batch);
      } else {
        u16 offset[Rank];
        offset_of(from.windows, from.tap_of(tile, k_tile), offset);
        from.a.load_im2col(a_address(state_.stage, 0), full_[state_.stage], a_batch + channel, image, corner, offset);
      }
    }
  }

  // The producer calls this last. The other block's consumers arrive at this one's barriers, which must still be there:
  // a relaxed barrier of the cluster may overtake those arrivals.
  void drain() {
    if constexpr (Multicast > 1)
      for (int i = 0; i < stages_; ++i, state_.advance(stages_)) empty_[state_.stage].wait(state_.parity ^ 1);
  }

  // The consumers' loop. It starts a warpgroup's wgmmas, for `Bands` of 64 rows from `top`, and leaves the last ones
  // running. `Mma::run` is one of 64 x TileN x 32 bytes.
  template <class Mma, int Bands>
  __forceinline__ void multiply(typename Mma::Sum (&sums)[Bands][TileN / 2], int top, int k_tiles) {
    __builtin_assume(k_tiles > 0);
    pin(sums);
#pragma unroll 1
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile, state_.advance(stages_)) {
      const u64 left = matrix_descriptor<KBytes>(a_address(state_.stage, top));
      const u64 right = matrix_descriptor<KBytes>(b_address(state_.stage, k_tile, 0));
      full_[state_.stage].wait(state_.parity);

      // A descriptor counts in pieces of 16 bytes, so a band is 4 KBytes further.
      wgmma_fence();
#pragma unroll
      for (int piece = 0; piece < KBytes / 16; piece += 2)
#pragma unroll
        for (int band = 0; band < Bands; ++band) Mma::run(sums[band], left + band * 4 * KBytes + piece, right + piece);
      wgmma_commit();

      wgmma_wait<1>();  // This k-tile may still be running, but the one before it is done with its stage.
      if (k_tile > 0) release_latest();
      latest_ = state_.stage;
    }
  }

  // After this the sums may be read.
  template <class Sum, int Bands>
  __forceinline__ void finish(Sum (&sums)[Bands][TileN / 2]) const {
    wgmma_wait<0>();
    // This never runs. Without it, an epilogue that starts by rounding to 16 bits makes ptxas serialise every wgmma.
    if (stages_ < 0) wgmma_wait<0>();
    pin(sums);
    release_latest();
  }

  // Passes over the stages that another warpgroup consumes.
  void skip(int k_tiles) { state_.skip(k_tiles, stages_); }

 private:
  u32 a_address(int stage, int row) const { return base_ + (stage * TileM + row) * KBytes; }
  u32 b_address(int stage, int k_tile, int row) const {
    return a_address(stages_, (b_is_stationary_ ? k_tile : stage) * TileN + row);
  }

  template <class T, int Rank>
  static int channel_of(const Operands<T, Rank>& from, const Tile& tile, int k_tile) {
    const int index = tile.first_k_tile + k_tile;
    return (Rank == 0 ? index : index / from.tiling.taps) * (KBytes / sizeof(T));
  }

  // A's bytes may arrive before they are announced here, but the phase cannot end without this arrival.
  template <class T, int Rank>
  __forceinline__ void load_b(const Operands<T, Rank>& from, const Tile& tile, int k_tile, int stage) const {
    const int share = blockIdx.x % Multicast * (TileN / Multicast);
    const u32 to = b_address(stage, k_tile, share);
    const int channel = channel_of(from, tile, k_tile);
    full_[stage].arrive_expecting((TileM + TileN) * KBytes);  // A's bytes too, and the other block's share.
    const int row = from.b_row(tile) + share;
    const u64 policy = eviction_policy(from.feed.streams_b);
    if (Rank == 0 && from.feed.b_group_shift > 0)
      from.b.template load_groups<Multicast>(to, full_[stage], channel, row >> from.feed.b_group_shift, policy);
    else
      from.b.template load_weights<Multicast>(to, full_[stage], channel, row, from.b_plane(tile, k_tile), policy);
  }

  // One arrival for each warp, at each block that writes the stage.
  void release_latest() const {
    const int lane = threadIdx.x % 32;
    if (Multicast == 1 && lane == 0) empty_[latest_].arrive();
    if (Multicast > 1 && lane < Multicast) empty_[latest_].arrive_in_block(lane);
  }

  u32 base_;
  int stages_;
  bool b_is_stationary_;
  Barrier full_;
  Barrier empty_;
  PipelineState state_;
  int latest_ = 0;  // The stage that the running wgmmas read.
};

}  // namespace ortx::device
