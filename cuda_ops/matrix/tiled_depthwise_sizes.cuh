// Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

struct DepthwiseTiles {
  static constexpr const char* kDeviceName = "DepthwiseTiles";
  int channels;
  int output_height;
  int output_width;
  int pad_top;
  int pad_left;
  int count;       // Over all images.
  Divisor across;  // Tiles in a row of an image,
  Divisor down;    // and in a column.
};
static_assert(sizeof(DepthwiseTiles) == 48);

}  // namespace ortx::device
