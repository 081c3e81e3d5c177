// The mainloop of both wgmma GEMMs: a ring of stages in shared memory, which one producer thread fills through TMA and
// consumer warpgroups empty. A stage is one k-tile: TileM rows of A and then TileN rows of B, each KBytes long.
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

// With `Multicast` of 2, the blocks of a cluster have tiles one above the other, and each multicasts half of B to both.
// So a stage is empty only when the consumers of both blocks have released it.
template <int TileM, int TileN, int KBytes, int Multicast>
class Pipeline {
  static_assert(KBytes == 32 || KBytes == 64 || KBytes == 128, "a row is as long as one of TMA's swizzles");
  static_assert(TileM % 64 == 0 && TileM <= 256, "a wgmma has 64 rows, and a TMA box up to 256");
  static_assert(TileN % 8 == 0 && TileN <= 256, "a wgmma has up to 256 columns, in eights");
  static_assert(Multicast == 1 || Multicast == 2, "multicast_box writes to a cluster of two");
  static_assert(TileN / Multicast % 8 == 0, "the swizzle repeats every 8 rows, and each share of B starts it anew");

 public:
  explicit Pipeline(const Tiling& tiling)
      : base_(shared_address(dynamic_shared())),
        stages_(tiling.stages),
        full_(Barrier{base_ + tiling.barrier_offset}[1]),  // The first is TileStore's.
        empty_(full_[stages_]) {}

  // Every thread calls this, and the block must then synchronise. `warps` of each block multiply each stage.
  void init(int warps) const {
    if (threadIdx.x >= stages_) return;
    full_[threadIdx.x].init(1);
    empty_[threadIdx.x].init(warps * Multicast);
    publish_barriers();
  }

  // The producer's loop over one tile. `is_first` says that it is the block's first, so the ring is still empty.
  // Taps go round fastest, so the pixels that neighbouring windows share are still in the L2 cache.
  template <class T, int Rank>
  __forceinline__ void fill(const TensorMap& a, const TensorMap& b, const TmaFeed& feed, const Tiling& tiling,
                            const Windows<Rank>& windows, const Tile& tile, bool is_first) {
    const auto tap_of = [&](int k_tile) { return (tile.first_k_tile + k_tile) % tiling.taps; };
    const auto channel_of = [&](int k_tile) -> int {
      return (Rank == 0 ? tile.first_k_tile + k_tile : (tile.first_k_tile + k_tile) / tiling.taps) *
             (KBytes / sizeof(T));
    };
    const int b_share = blockIdx.x % Multicast * (TileN / Multicast);
    const int b_row = tile.left + b_share + (Rank == 0 ? 0 : tile.batch * feed.b_batch_stride);
    const auto b_plane = [&](int k_tile) { return Rank == 0 ? tile.batch * feed.b_batch_stride : tap_of(k_tile); };
    const auto load_b = [&](int k_tile, int stage) {
      const u32 to = address(stage, TileM + b_share);
      full_[stage].arrive_expecting((TileM + TileN) * KBytes);  // A's bytes too, and the other block's share.
      if constexpr (Multicast == 1)
        b.load_box(to, full_[stage], channel_of(k_tile), b_row, b_plane(k_tile));
      else
        b.multicast_box(to, full_[stage], channel_of(k_tile), b_row, b_plane(k_tile));
    };
    int corner[Windows<Rank>::kAxes];
    const int image = corner_of(windows, tile.top, corner);

    // Weights do not depend on the kernel before this one, so under PDL they are on their way while it still runs.
    const int early = is_first && feed.b_is_constant ? smaller(stages_, tile.k_tiles) : 0;
    if (is_first) {
      for (int k_tile = 0; k_tile < early; ++k_tile) load_b(k_tile, k_tile);
      if (feed.prefetches_all_of_b)
        for (int k_tile = early; k_tile < tile.k_tiles; ++k_tile)
          b.prefetch_box(channel_of(k_tile), b_row, b_plane(k_tile));
      wait_for_producers();
    }

    for (int k_tile = 0; k_tile < tile.k_tiles; ++k_tile, state_.advance(stages_)) {
      if (k_tile >= early) {
        empty_[state_.stage].wait(state_.parity ^ 1);
        load_b(k_tile, state_.stage);
      }
      if constexpr (Rank == 0) {
        a.load_box(address(state_.stage, 0), full_[state_.stage], channel_of(k_tile), tile.top,
                   tile.batch * feed.a_batch_stride);
      } else {
        u16 offset[Rank];
        offset_of(windows, tap_of(k_tile), offset);
        a.load_im2col(address(state_.stage, 0), full_[state_.stage],
                      tile.batch * feed.a_batch_stride + channel_of(k_tile), image, corner, offset);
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
    pin(sums);
#pragma unroll 1
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile, state_.advance(stages_)) {
      const u64 left = matrix_descriptor<KBytes>(address(state_.stage, top));
      const u64 right = matrix_descriptor<KBytes>(address(state_.stage, TileM));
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
    pin(sums);
    release_latest();
  }

  // Passes over the stages that another warpgroup consumes.
  void skip(int k_tiles) { state_.skip(k_tiles, stages_); }

 private:
  u32 address(int stage, int row) const { return base_ + (stage * (TileM + TileN) + row) * KBytes; }

  // One arrival for each warp, at each block that writes the stage.
  void release_latest() const {
    const int lane = threadIdx.x % 32;
    if (Multicast == 1 && lane == 0) empty_[latest_].arrive();
    if (Multicast > 1 && lane < Multicast) empty_[latest_].arrive_in_block(lane);
  }

  u32 base_;
  int stages_;
  Barrier full_;
  Barrier empty_;
  PipelineState state_;
  int latest_ = 0;  // The stage that the running wgmmas read.
};

}  // namespace ortx::device
