// Depthwise convolution from tiles in shared memory, on sm_90. TMA fills in the padding, and every load has a constant
// offset, so nearly all instructions are multiply-adds.
//
// A block keeps `Channels` channels, and works through tiles of Down x Across patches. A thread has a patch of
// Rows x Run outputs for a vector of those channels, and holds the vector's weights in registers throughout.
//
// Barriers:
//   arrived[0], [1]  An mbarrier for each of two stages: TMA has delivered a tile with its halo.
//   __syncthreads    At the start, that the mbarriers are initialised. In the loop, that a stage may be refilled.
#pragma once

#include "cuda_ops/device/async.cuh"
#include "cuda_ops/fusion/elementwise.cuh"
#include "cuda_ops/matrix/tiled_depthwise_sizes.cuh"

namespace ortx::device {

// `x` is [images, height, width, channels], and the weights are [Height, Width, channels].
template <int Height, int Width, int Stride, int Rows, int Run, int Down, int Across, int Channels, class X,
          class Store>
__forceinline__ void tiled_depthwise(const TensorMap& x, const float* weights, bool weights_are_constant,
                                     const DepthwiseTiles& tiles, const Store& store) {
  constexpr int kLanes = Store::kWidth;
  constexpr int kVectors = Channels / kLanes;
  constexpr int kTileHeight = (Down * Rows - 1) * Stride + Height;
  constexpr int kTileWidth = (Across * Run - 1) * Stride + Width;
  constexpr int kTileBytes = kTileHeight * kTileWidth * Channels * sizeof(X);
  constexpr int kStageBytes = ceil_div(kTileBytes, 128) * 128;
  static_assert(kTileHeight <= 256 && kTileWidth <= 256, "a TMA box is at most 256 long");

  const int warp = warp_index();
  const int own_channel = threadIdx.x % kVectors * kLanes;
  const int patch_top = threadIdx.x / kVectors / Across * Rows;
  const int patch_left = threadIdx.x / kVectors % Across * Run;
  const int first_channel = blockIdx.x * Channels;
  const int channel = smaller(first_channel + own_channel, tiles.channels - kLanes);
  const Barrier arrived{shared_address(dynamic_shared())};
  const auto stage_of = [](int round) { return dynamic_shared() + 128 + round % 2 * kStageBytes; };

  struct Corner {
    int image;
    int top;
    int left;
  };
  const auto corner_of = [&](int tile) -> Corner {
    const int line = tile / tiles.across;
    return {line / tiles.down, line % tiles.down * (Down * Rows), tile % tiles.across * (Across * Run)};
  };
  const auto load_tile = [&](int round) {
    const int tile = blockIdx.y + round * gridDim.y;
    if (warp != 0 || tile >= tiles.count || !is_elected()) return;
    const Corner corner = corner_of(tile);
    arrived[round % 2].arrive_expecting(kTileBytes);
    x.load_box(shared_address(stage_of(round)), arrived[round % 2], first_channel,
               corner.left * Stride - tiles.pad_left, corner.top * Stride - tiles.pad_top, corner.image);
  };

  if (warp == 0 && is_elected()) {
    x.prefetch_descriptor();
    arrived[0].init(1);
    arrived[1].init(1);
    publish_barriers();
  }
  if (!weights_are_constant) wait_for_producers();
  Vector<float, kLanes> taps[Height * Width];
#pragma unroll
  for (int tap = 0; tap < Height * Width; ++tap)
    taps[tap] = load_vector<kLanes>(weights + tap * tiles.channels + channel);
  __syncthreads();
  wait_for_producers();
  load_tile(0);

#pragma unroll 1
  for (int round = 0, tile = blockIdx.y; tile < tiles.count; ++round, tile += gridDim.y) {
    if (round > 0) __syncthreads();
    load_tile(round + 1);

    const Corner corner = corner_of(tile);
    const int top = corner.top + patch_top;
    const int left = corner.left + patch_left;
    const int first_pixel = (corner.image * tiles.output_height + top) * tiles.output_width + left;
    const auto is_inside = [&](int row, int column) {
      return top + row < tiles.output_height && left + column < tiles.output_width;
    };
    const auto pixel_at = [&](int row, int column) { return first_pixel + row * tiles.output_width + column; };
    typename Store::Loaded loaded[Rows][Run];
    const auto fetch_row = [&](int row) {
#pragma unroll
      for (int column = 0; column < Run; ++column)
        loaded[row][column] = store.load(is_inside(row, column) ? pixel_at(row, column) : 0, channel);
    };
    fetch_row(0);

    // Each line of the input is widened once, and serves every row of the patch that reaches it.
    const X* patch = reinterpret_cast<const X*>(stage_of(round)) +
                     (patch_top * kTileWidth + patch_left) * Stride * Channels + own_channel;
    Vector<float, kLanes> sums[Rows][Run] = {};
    arrived[round % 2].wait(round / 2 % 2);
#pragma unroll
    for (int line = 0; line < (Rows - 1) * Stride + Height; ++line) {
      constexpr int kSpan = (Run - 1) * Stride + Width;
      float inputs[kSpan][kLanes];
#pragma unroll
      for (int k = 0; k < kSpan; ++k) {
        const auto pixel = load_vector<kLanes>(patch + (line * kTileWidth + k) * Channels);
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) inputs[k][lane] = widen(pixel[lane]);
      }
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        const int tap_row = line - row * Stride;
        if (tap_row < 0 || tap_row >= Height) continue;
#pragma unroll
        for (int i = 0; i < Width * Run * kLanes; ++i) {
          const int tap = i / (Run * kLanes);
          const int column = i / kLanes % Run;
          sums[row][column][i % kLanes] +=
              inputs[column * Stride + tap][i % kLanes] * taps[tap_row * Width + tap][i % kLanes];
        }
      }
    }

    if (first_channel + own_channel >= tiles.channels) continue;
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      if (row + 1 < Rows) fetch_row(row + 1);
#pragma unroll
      for (int column = 0; column < Run; ++column) {
        const auto results = store.compute(loaded[row][column], sums[row][column]);
        if (is_inside(row, column)) store.out.store(store.rows.split(pixel_at(row, column)), channel, results);
      }
    }
  }
}

}  // namespace ortx::device
