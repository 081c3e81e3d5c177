// A ring of operand stages in shared memory: one thread fills it through the tensor copy engine, and warpgroups empty
// it.
#pragma once

#include "cuda_ops/device/wgmma.cuh"
#include "cuda_ops/matrix/tiles.cuh"

namespace ortx::device {

// How a product of the batch finds its operands, and what may be fetched before the previous kernel has ended.
struct Feeding {
  int a_step;  // Along the batch axis of `a`; for a convolution, along its channels.
  int b_step;  // Along the batch axis of `b`; for a convolution, along its filters.
  int b_is_constant;
  int prefetches_all_of_b;
};

// A place in the ring, and how often it has been passed.
struct Turn {
  int stage = 0;
  int parity = 0;

  void advance(int stages) {
    if (++stage == stages) stage = 0, parity ^= 1;
  }
  void skip(int steps, int stages) {
    parity ^= (stage + steps) / stages & 1;
    stage = (stage + steps) % stages;
  }
};

// With `Blocks` of 2, the blocks of a cluster have tiles one above the other, and each fetches half of B for both.
template <int Rows, int Columns, int RowBytes, int Blocks>
class Ring {
 public:
  explicit Ring(const Tiling& tiling)
      : base_(shared_address(dynamic_shared())),
        stages_(tiling.stages),
        full_(Barrier{base_ + tiling.barrier_offset}[1]),
        empty_(full_[stages_]) {}

  // `warps` of each block multiply each stage.
  void init(int warps) const {
    if (threadIdx.x >= stages_) return;
    full_[threadIdx.x].init(1);
    empty_[threadIdx.x].init(warps * Blocks);
    publish_barriers();
  }

  // Taps go round fastest, so the pixels that neighbouring windows share are still in the L2 cache.
  template <class T, int Rank>
  __forceinline__ void fill(const TensorMap& a, const TensorMap& b, const Feeding& feeding, const Tiling& tiling,
                            const Windows<Rank>& windows, const Tile& tile, bool is_first) {
    const auto tap_of = [&](int step) { return (tile.first_step + step) % tiling.taps; };
    const auto channel_of = [&](int step) -> int {
      return (Rank == 0 ? tile.first_step + step : (tile.first_step + step) / tiling.taps) * (RowBytes / sizeof(T));
    };
    const int b_share = blockIdx.x % Blocks * (Columns / Blocks);
    const int b_row = tile.left + b_share + (Rank == 0 ? 0 : tile.batch * feeding.b_step);
    const auto b_plane = [&](int step) { return Rank == 0 ? tile.batch * feeding.b_step : tap_of(step); };
    const auto load_b = [&](int step, int stage) {
      const u32 to = address(stage, Rows + b_share);
      full_[stage].arrive_expecting((Rows + Columns) * RowBytes);
      if constexpr (Blocks == 1)
        b.load_box(to, full_[stage], channel_of(step), b_row, b_plane(step));
      else
        b.load_box_for_pair(to, full_[stage], channel_of(step), b_row, b_plane(step));
    };
    int corner[Windows<Rank>::kAxes];
    const int image = windows.corner_of(tile.top, corner);

    // Weights do not depend on the kernel before this one, so they are on their way while it still runs.
    const int early = is_first && feeding.b_is_constant ? smaller(stages_, tile.steps) : 0;
    if (is_first) {
      for (int step = 0; step < early; ++step) load_b(step, step);
      if (feeding.prefetches_all_of_b)
        for (int step = early; step < tile.steps; ++step) b.prefetch_box(channel_of(step), b_row, b_plane(step));
      wait_for_producers();
    }

    for (int step = 0; step < tile.steps; ++step, turn_.advance(stages_)) {
      if (step >= early) {
        empty_[turn_.stage].wait(turn_.parity ^ 1);
        load_b(step, turn_.stage);
      }
      if constexpr (Rank == 0) {
        a.load_box(address(turn_.stage, 0), full_[turn_.stage], channel_of(step), tile.top,
                   tile.batch * feeding.a_step);
      } else {
        u16 offset[Rank];
        windows.offset_of(tap_of(step), offset);
        a.load_windows(address(turn_.stage, 0), full_[turn_.stage], tile.batch * feeding.a_step + channel_of(step),
                       image, corner, offset);
      }
    }
  }

  // Starts a warpgroup's products, for `Bands` of 64 rows from `top`. `Mma::run` is one of 64 x Columns x 32 bytes.
  template <class Mma, int Bands>
  __forceinline__ void multiply(float (&sums)[Bands][Columns / 2], int top, int steps) {
    pin(sums);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, turn_.advance(stages_)) {
      const u64 left = matrix_descriptor<RowBytes>(address(turn_.stage, top));
      const u64 right = matrix_descriptor<RowBytes>(address(turn_.stage, Rows));
      full_[turn_.stage].wait(turn_.parity);
      begin_products();
#pragma unroll
      for (int piece = 0; piece < RowBytes / 16; piece += 2)
#pragma unroll
        for (int band = 0; band < Bands; ++band)
          Mma::run(sums[band], left + band * 4 * RowBytes + piece, right + piece);
      commit_products();
      wait_for_products<1>();  // This step may still be running, but the one before it is done with its stage.
      if (step > 0) release_latest();
      latest_ = turn_.stage;
    }
  }

  template <int Bands>
  __forceinline__ void finish(float (&sums)[Bands][Columns / 2]) const {
    wait_for_products<0>();
    pin(sums);
    release_latest();
  }

  void skip(int steps) { turn_.skip(steps, stages_); }

 private:
  u32 address(int stage, int row) const { return base_ + (stage * (Rows + Columns) + row) * RowBytes; }

  void release_latest() const {
    const int lane = threadIdx.x % 32;
    if (Blocks == 1 && lane == 0) empty_[latest_].arrive();
    if (Blocks > 1 && lane < Blocks) empty_[latest_].arrive_in_block(lane);
  }

  u32 base_;
  int stages_;
  Barrier full_;
  Barrier empty_;
  Turn turn_;
  int latest_ = 0;
};

}  // namespace ortx::device
