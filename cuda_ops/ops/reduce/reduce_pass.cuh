#pragma once

#include "cuda_ops/device/integers.cuh"

namespace ortx::device {

// One pass of a reduction: from a dense [outer, length, inner] to [chunks, outer, inner].
struct ReducePass {
  static constexpr const char* kDeviceName = "ReducePass";
  i64 outer;
  i64 length;
  i64 inner;
  i64 chunk_length;
  i64 terms;         // Of each result, over all passes.
  double parameter;  // The reducer's own: an exponent or an epsilon.
};

}  // namespace ortx::device
