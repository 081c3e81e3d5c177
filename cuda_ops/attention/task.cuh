// The arguments that both flash kernels take. Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

template <class Mask, int MaskRank, class Y>
struct AttentionTask {
  Strided<Mask, MaskRank> mask;
  Strided<Y, 4> y;
  int keys;
  int causal_offset;
  int zero_masked_rows;
  int zero_nan_rows;
  float scale;
  float softcap;
  float masked_score;
  Divisor blocks_in_head;
  Divisor heads;
  Divisor group;  // Query heads to a key head.
};
static_assert(sizeof(AttentionTask<float, 0, float>) == 160 && sizeof(AttentionTask<float, 4, float>) == 208);

}  // namespace ortx::device
