// Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

inline constexpr int kExciteThreads = 512;

// A block has a slice of the channels, and a share of the pixels, of one image.
struct ExciteSizes {
  static constexpr const char* kDeviceName = "ExciteSizes";
  int pixels;
  int pixel_stride;
  int channels;
  int hidden;  // The width between the two layers.
  int share;   // Pixels to a block.
  int stages_weights;
  int partials_offset;  // In shared memory.
  int weights_offset;
  Divisor vectors;  // Of 8 channels, in a slice.
  Divisor slices;
};
static_assert(sizeof(ExciteSizes) == 56);

}  // namespace ortx::device
