// Convolution on sm_90a, with a stride of 1 along a line and `Stride` between lines, for few enough channels that the
// weights of TileN filters stay in shared memory. An implicit GEMM fetches its pixels again for each tap. Here a tile
// is fetched once, with its halo, and each tap is a wgmma that starts a few pixels further on: the swizzle follows from
// the address, so any pixel can be first.
//
//   Each warpgroup    Works through tiles of its own, each of 8 x 8 pixels. While it
//                     stores one and waits for the next, the other warpgroups multiply.
//   Its first thread  Also issues the TMA loads of its tiles. The block's first thread issues those of the weights.
//
// Barriers:
//   arrived[0]           An mbarrier: TMA has delivered the weights.
//   arrived[1 + g]       The same for warpgroup g's tile.
//   Named barrier 1 + g  All warps of warpgroup g have finished with their tile, so the next may be loaded over it.
//   __syncthreads        Nobody uses an mbarrier before it is initialised.
//
// Under PDL the block starts while the previous kernel runs. Until wait_for_producers it reads only constant weights.
#pragma once

#include "cuda_ops/device/wgmma.cuh"
#include "cuda_ops/fusion/elementwise.cuh"
#include "cuda_ops/matrix/halo_conv_sizes.cuh"

namespace ortx::device {

// Channels lie in shared memory as panels of `KBytes`. The weights are [taps, filters, channels], with the filters
// prepacked so that a lane's sums are runs of neighbours.
template <int Height, int Width, int Stride, int TileN, int KBytes, class T, class Mma, class Store>
__forceinline__ void halo_conv(const TensorMap& x, const TensorMap& weights, const HaloTiles& tiles,
                               const Store& store) {
  constexpr int kRun = halo_run(TileN);
  constexpr int kStrips = TileN / (4 * kRun);
  static_assert(TileN % (4 * kRun) == 0 && kRun % Store::kWidth == 0, "a tile has whole strips of whole vectors");
  constexpr int kPitch = (7 + Width) * KBytes;
  constexpr int kTileBytes = (7 * Stride + Height) * kPitch;
  constexpr int kPanelBytes = ceil_div(kTileBytes, 1024) * 1024;
  constexpr int kTapBytes = TileN * KBytes;
  constexpr int kPanelChannels = KBytes / sizeof(T);

  const int warp = warp_index();
  const int group = warp / 4;
  const int groups = blockDim.x / 128;
  const int first_filter = blockIdx.x * TileN;
  const int first_channel = first_filter / tiles.filters_in_group * tiles.depth;
  const Barrier arrived{shared_address(dynamic_shared())};
  const u32 filters = arrived.address + 1024;
  const u32 pixels = filters + tiles.panels * (Height * Width * kTapBytes + group * kPanelBytes);

  struct Corner {
    int image;
    int top;
    int left;
  };
  const auto corner_of = [&](int tile) -> Corner {
    const int line = tile / tiles.across;
    return {line / tiles.down, line % tiles.down * 8, tile % tiles.across * 8};
  };
  const auto load_tile = [&](int tile) {
    if (warp % 4 != 0 || tile >= tiles.count || !is_elected()) return;
    const Corner corner = corner_of(tile);
    arrived[1 + group].arrive_expecting(tiles.panels * kTileBytes);
#pragma unroll 1
    for (int panel = 0; panel < tiles.panels; ++panel)
      x.load_box(pixels + panel * kPanelBytes, arrived[1 + group], first_channel + panel * kPanelChannels,
                 corner.left - tiles.pad_left, corner.top * Stride - tiles.pad_top, corner.image);
  };

  if (warp == 0 && is_elected()) {
    x.prefetch_descriptor();
    for (int i = 0; i <= groups; ++i) arrived[i].init(1);
    publish_barriers();
    arrived[0].arrive_expecting(tiles.panels * Height * Width * kTapBytes);
#pragma unroll 1
    for (int panel = 0; panel < tiles.panels; ++panel)
      weights.load_box(filters + panel * Height * Width * kTapBytes, arrived[0], panel * kPanelChannels, first_filter,
                       0);
  }
  __syncthreads();
  wait_for_producers();
  const int first_tile = group * gridDim.y + blockIdx.y;
  const int step = groups * gridDim.y;
  load_tile(first_tile);
  arrived[0].wait(0);

#pragma unroll 1
  for (int tile = first_tile, parity = 0; tile < tiles.count; tile += step, parity ^= 1) {
    // An item is one vector to store. A lane has a pixel in each of two lines.
    constexpr int kWidth = Store::kWidth;
    constexpr int kItems = 2 * kRun / kWidth;  // In a strip.
    const Corner corner = corner_of(tile);
    const auto locate = [&](int strip, int item, int& pixel, int& filter) {
      const int y = corner.top + threadIdx.x % 128 / 32 * 2 + item % 2;
      const int x = corner.left + threadIdx.x % 32 / 4;
      const int column = first_filter + 4 * kRun * strip + threadIdx.x % 4 * kRun + item / 2 * kWidth;
      const bool inside = y < tiles.output_height && x < tiles.output_width;
      pixel = inside ? (corner.image * tiles.output_height + y) * tiles.output_width + x : 0;
      filter = smaller(column, tiles.filters - kWidth);
      return inside && column < tiles.filters;
    };
    typename Store::Loaded loaded[2][kItems];
    const auto fetch = [&](int strip) {
#pragma unroll
      for (int item = 0, pixel, filter; item < kItems; ++item) {
        locate(strip, item, pixel, filter);
        loaded[strip % 2][item] = store.load(pixel, filter);
      }
    };
    fetch(0);

    // A wgmma's groups of 8 rows are the lines of the tile.
    typename Mma::Sum sums[1][TileN / 2] = {};
    arrived[1 + group].wait(parity);
    pin(sums);
#pragma unroll 1
    for (int line = 0; line < tiles.panels * Height; ++line) {
      const u64 left =
          matrix_descriptor<KBytes, Stride * kPitch>(pixels + line / Height * kPanelBytes + line % Height * kPitch);
      const u64 right = matrix_descriptor<KBytes>(filters + line * Width * kTapBytes);
      wgmma_fence();
#pragma unroll
      for (int tap = 0; tap < Width; ++tap)
#pragma unroll
        for (int byte = 0; byte < KBytes; byte += 32)
          Mma::run(sums[0], left + (tap * KBytes + byte) / 16, right + (tap * kTapBytes + byte) / 16);
      wgmma_commit();
    }
    wgmma_wait<0>();
    pin(sums);

    if (tile + step < tiles.count) asm volatile("bar.sync %0, 128;" ::"r"(1 + group) : "memory");
    load_tile(tile + step);

#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      if (strip + 1 < kStrips) fetch(strip + 1);
#pragma unroll
      for (int item = 0, pixel, filter; item < kItems; ++item) {
        const int first = kRun * strip + item / 2 * kWidth;  // Among the lane's columns.
        Vector<typename Mma::Sum, kWidth> values;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values[i] = sums[0][(first + i) / 2 * 4 + item % 2 * 2 + (first + i) % 2];
        const auto results = store.compute(loaded[strip % 2][item], values);
        if (locate(strip, item, pixel, filter)) store.write(pixel, filter, results);
      }
    }
  }
}

}  // namespace ortx::device
