// Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

struct HaloTiles {
  static constexpr const char* kDeviceName = "HaloTiles";
  int filters;
  int depth;   // The channels of a group,
  int panels;  // which lie in shared memory as this many panels.
  int output_height;
  int output_width;
  int pad_top;
  int pad_left;
  int count;  // Over all images.
  Divisor filters_in_group;
  Divisor across;  // Tiles in a row of an image,
  Divisor down;    // and in a column.
};
static_assert(sizeof(HaloTiles) == 68);

// How many neighbouring filters a lane has in each strip, of four times as many.
constexpr int halo_run(int tile_n) { return tile_n < 32 ? tile_n / 4 : 8; }

}  // namespace ortx::device
