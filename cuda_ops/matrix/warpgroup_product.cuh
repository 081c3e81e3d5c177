// Products and implicit-GEMM convolutions on sm_90a: one thread feeds a ring of stages through the tensor copy engine,
// and each warpgroup multiplies 64 rows with wgmma.
#pragma once

#include "cuda_ops/matrix/tiles.cuh"

namespace ortx::device {

// How a product of the batch finds its operands, and what may be fetched before the previous kernel has ended.
struct Feeding {
  int a_step;  // Along the batch axis of `a`; for a convolution, along its channels.
  int b_step;  // Along the batch axis of `b`; for a convolution, along its filters.
  int b_is_constant;
  int prefetches_all_of_b;
};

// Rows of `RowBytes`, swizzled as the copy engine wrote them, in groups of 8.
template <int RowBytes>
u64 matrix_descriptor(u32 address) {
  constexpr u64 kSwizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
  return (address & 0x3FFFF) >> 4 | u64{1} << 16 | u64{8 * RowBytes / 16} << 32 | kSwizzle << 62;
}

// A place in the ring, and how often it has been passed.
struct Turn {
  int stage = 0;
  int parity = 0;

  void advance(int stages) {
    if (++stage == stages) stage = 0, parity ^= 1;
  }
};

template <int Rows, int Columns, int RowBytes>
struct Ring {
  static constexpr int kStageBytes = (Rows + Columns) * RowBytes;
  u32 base;
  int stages;
  Barrier full;
  Barrier empty;

  explicit Ring(const Tiling& tiling)
      : base(shared_address(dynamic_shared())),
        stages(tiling.stages),
        full(Barrier{base + tiling.barrier_offset}[1]),
        empty(full[stages]) {}
  u32 a(int stage) const { return base + stage * kStageBytes; }
  u32 b(int stage) const { return a(stage) + Rows * RowBytes; }
};

template <int Depth, int Rank, class AnyRing, class AnyTile>
__forceinline__ void feed(const TensorMap& a, const TensorMap& b, const Feeding& feeding, const Tiling& tiling,
                          const Windows<Rank>& windows, const AnyRing& ring, const AnyTile& tile) {
  const auto tap_of = [&](int step) { return Rank == 0 ? 0 : (tile.first_step + step) / tiling.pieces_in_tap; };
  const auto channel_of = [&](int step) {
    return (tile.first_step + step - tap_of(step) * static_cast<int>(tiling.pieces_in_tap)) * Depth;
  };
  const int b_row = tile.left + (Rank == 0 ? 0 : tile.batch * feeding.b_step);
  const auto b_plane = [&](int step) { return Rank == 0 ? tile.batch * feeding.b_step : tap_of(step); };
  const auto load_b = [&](int step, int stage) {
    ring.full[stage].arrive_expecting(AnyRing::kStageBytes);
    b.load_box(ring.b(stage), ring.full[stage], channel_of(step), b_row, b_plane(step));
  };
  int corner[Windows<Rank>::kAxes];
  const int image = windows.corner_of(tile.top, corner);

  // Weights do not depend on the kernel before this one, so they are on their way while it still runs.
  const int early = feeding.b_is_constant ? smaller(ring.stages, tile.steps) : 0;
  for (int step = 0; step < early; ++step) load_b(step, step);
  if (feeding.prefetches_all_of_b)
    for (int step = early; step < tile.steps; ++step) b.prefetch_box(channel_of(step), b_row, b_plane(step));
  wait_for_producers();

  Turn turn;
  for (int step = 0; step < tile.steps; ++step, turn.advance(ring.stages)) {
    if (step >= ring.stages) ring.empty[turn.stage].wait(turn.parity ^ 1);
    if (step >= early) load_b(step, turn.stage);
    if constexpr (Rank == 0) {
      a.load_box(ring.a(turn.stage), ring.full[turn.stage], channel_of(step), tile.top, tile.batch * feeding.a_step);
    } else {
      u16 offset[Rank];
      windows.offset_of(tap_of(step), offset);
      a.load_windows(ring.a(turn.stage), ring.full[turn.stage], tile.batch * feeding.a_step + channel_of(step), image,
                     corner, offset);
    }
  }
}

// `Mma::run(sums, a, b)` is one wgmma of 64 x Columns x 32 bytes.
template <int Rows, int Columns, int Split, int RowBytes, class T, class Mma, int Rank, class Store>
__forceinline__ void warpgroup_product(const TensorMap& a, const TensorMap& b, const Feeding& feeding,
                                       const Tiling& tiling, const Windows<Rank>& windows, const Store& store) {
  static_assert(Rows % 64 == 0, "a warpgroup has 64 rows");
  constexpr int kMultipliers = 2 * Rows;  // Threads. One more warp feeds them.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  const int lane = threadIdx.x % 32;
  const Tile<Rows, Columns, Split> tile(tiling);
  const Ring<Rows, Columns, RowBytes> ring(tiling);
  TileStore<Rows, Columns, Split, kMultipliers, Store> output(tiling, tile, store);

  if (threadIdx.x == kMultipliers) {
    b.prefetch_descriptor();
    a.prefetch_descriptor();
  }
  if (threadIdx.x < ring.stages) {
    ring.full[threadIdx.x].init(1);
    ring.empty[threadIdx.x].init(kMultipliers / 32);
    publish_barriers();
  }
  output.start();
  __syncthreads();
  if (warp == kMultipliers / 32) {
    if (lane == 0) feed<RowBytes / sizeof(T)>(a, b, feeding, tiling, windows, ring, tile);
    if constexpr (Split > 1) wait_for_cluster();
    return;
  }

  wait_for_producers();
  output.fetch_early();
  float sums[Columns / 2] = {};
  Turn turn;
  int previous = 0;
#pragma unroll 1
  for (int step = 0; step < tile.steps; ++step, turn.advance(ring.stages)) {
    const u64 left = matrix_descriptor<RowBytes>(ring.a(turn.stage) + warp / 4 * 64 * RowBytes);
    const u64 right = matrix_descriptor<RowBytes>(ring.b(turn.stage));
    ring.full[turn.stage].wait(turn.parity);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int piece = 0; piece < RowBytes / 16; piece += 2) Mma::run(sums, left + piece, right + piece);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    // This step may still be running, but the one before it is done with its stage.
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
    if (step > 0 && lane == 0) ring.empty[previous].arrive();
    previous = turn.stage;
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");  // So that nothing reads a sum before the wait.

  output.begin_staging();
#pragma unroll
  for (int i = 0; i < Columns / 2; i += 2)
    output.stage(warp * 16 + i % 4 * 4 + lane / 4, i / 4 * 8 + lane % 4 * 2, sums[i], sums[i + 1]);
  output.finish();
}

}  // namespace ortx::device
