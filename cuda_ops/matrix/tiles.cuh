// What the tensor-core GEMMs share: which tile a block has, and where in the output its sums go.
#pragma once

#include "cuda_ops/device/async.cuh"
#include "cuda_ops/fusion/elementwise.cuh"
#include "cuda_ops/fusion/taps.cuh"
#include "cuda_ops/matrix/gemm_arguments.cuh"

namespace ortx::device {

// Where the window of output pixel `row` starts. Returns its image.
template <int Rank>
int corner_of(const Windows<Rank>& windows, int row, int (&corner)[Windows<Rank>::kAxes]) {
#pragma unroll
  for (int axis = Rank - 1; axis >= 0; --axis) {
    corner[axis] =
        row % windows.output[axis] * static_cast<int>(windows.strides[axis]) - static_cast<int>(windows.pads[axis]);
    row = row / windows.output[axis];
  }
  return row;
}

// How far a tap lies from its window's corner.
template <int Rank, class Offset>
void offset_of(const Windows<Rank>& windows, int tap, Offset (&offset)[Windows<Rank>::kAxes]) {
#pragma unroll
  for (int axis = Rank - 1; axis >= 0; --axis) {
    offset[axis] = tap % windows.kernel[axis] * static_cast<int>(windows.dilations[axis]);
    tap = tap / windows.kernel[axis];
  }
}

// A piece of the output, and the k-tiles of its sum that one block takes.
struct Tile {
  int part;  // Of split-K.
  int batch;
  int top;   // Along M.
  int left;  // Along N.
  int first_k_tile;
  int k_tiles;
  int first_tap;  // The k-tiles count only these taps.
  int taps;

  template <int TileM, int TileN>
  static Tile numbered(const Tiling& tiling, int index) {
    const int first = index % tiling.first_tiles;
    const int second = index / tiling.first_tiles % tiling.second_tiles;
    return {0,
            index / tiling.first_tiles / tiling.second_tiles,
            (tiling.m_goes_first ? first : second) * TileM,
            (tiling.m_goes_first ? second : first) * TileN,
            0,
            tiling.k_tiles,
            0,
            static_cast<int>(tiling.taps.value)};
  }

  // With a `SplitK`, the blocks of a cluster each sum part of K, and finish part of the rows.
  template <int TileM, int TileN, int SplitK>
  static Tile of_block(const Tiling& tiling) {
    Tile tile = numbered<TileM, TileN>(tiling, blockIdx.x / SplitK);
    tile.part = blockIdx.x % SplitK;
    tile.first_k_tile = tiling.k_tiles * tile.part / SplitK;
    tile.k_tiles = tiling.k_tiles * (tile.part + 1) / SplitK - tile.first_k_tile;
    return tile;
  }

  // Leaves out the lines of taps that lie above or below the image for all of `rows` windows.
  template <int Rank>
  void skip_padding(const Tiling& tiling, const Windows<Rank>& windows, int rows) {
    int first[Rank];
    int last[Rank];
    if (corner_of(windows, top, first) != corner_of(windows, smaller(top + rows, tiling.m) - 1, last)) return;
    const int in_line = taps / windows.kernel[0];
    const auto step = static_cast<int>(windows.dilations[0]);
    int end_tap = taps;
    for (int y = last[0]; y < 0 && first_tap + in_line < end_tap; y += step) first_tap += in_line;
    for (int y = first[0] + (windows.kernel[0].value - 1) * step;
         y >= windows.input[0] && first_tap + in_line < end_tap; y -= step)
      end_tap -= in_line;
    taps = end_tap - first_tap;
    k_tiles = taps * tiling.pieces_in_tap.value;
  }
};

// A place in the output. One outside it is moved onto its edge, so that loads need no branch.
template <class Store>
struct OutputPlace {
  using Index = typename Store::Index;
  Index row;
  Index column;
  bool inside;

  OutputPlace(const Tiling& tiling, const Tile& tile, int tile_row, int tile_column)
      : row(static_cast<Index>(tile.batch) * tiling.batch_stride_m + smaller(tile.top + tile_row, tiling.m - 1)),
        column(static_cast<Index>(tile.batch) * tiling.batch_stride_n +
               smaller(tile.left + tile_column, tiling.n - Store::kWidth)),
        inside(tile.top + tile_row < tiling.m && tile.left + tile_column < tiling.n) {}
};

}  // namespace ortx::device
