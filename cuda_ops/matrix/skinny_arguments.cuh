// The arguments of the GEMM kernel for few rows. Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

struct SkinnySizes {
  static constexpr const char* kDeviceName = "SkinnySizes";
  i64 x_stride;  // From row to row, in elements.
  int m;
  int n;
  int k;
  int weights_are_constant;  // If so, they are fetched before the previous kernel has ended.
};
static_assert(sizeof(SkinnySizes) == 24);

// Rows of `Bits`-bit codes, with a scale for each `Block` of them. `Zero` is None, u8 for packed zero points, or T.
template <class T, int Bits, int Block, class Zero>
struct PackedWeights {
  const u8* codes;
  const T* scales;
  const Zero* zero_points;
  i64 code_stride;
  i64 scale_stride;
  i64 zero_stride;
};
static_assert(sizeof(PackedWeights<u16, 4, 32, u8>) == 48);

template <class T>
struct PlainWeights {
  const T* values;
  i64 stride;
};
static_assert(sizeof(PlainWeights<u16>) == 16);

}  // namespace ortx::device
