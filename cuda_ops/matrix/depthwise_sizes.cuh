// Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

struct DepthwiseSizes {
  static constexpr const char* kDeviceName = "DepthwiseSizes";
  int height;
  int width;
  int channels;
  int output_width;
  int row_stride;
  int row_dilation;
  int pad_top;
  int pad_left;
  Divisor vectors;  // In a pixel.
  Divisor runs;     // In a row of the output.
  Divisor output_height;
};
static_assert(sizeof(DepthwiseSizes) == 68);

}  // namespace ortx::device
