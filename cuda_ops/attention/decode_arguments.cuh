// The arguments of the kernels for one step of a decoder. Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

inline constexpr int kDecodeWarps = 8;

constexpr bool decodes_on_tensor_cores(i64 element_bytes, i64 width) { return element_bytes == 2 && width <= 128; }

// The new token, the warps' partial results, and the block's.
constexpr i64 decode_shared_bytes(i64 group, i64 width) {
  return 4 * (group + 2) * width + 4 * kDecodeWarps * group * (2 + width) + 12 * group * width + 16;
}

struct OneQueryTask {
  static constexpr const char* kDeviceName = "OneQueryTask";
  int kv_heads;
  int keys;
  int zero_masked_rows;
  int zero_nan_rows;
  int mask_replaces;
  float scale;
  float softcap;
  float masked_score;
};
static_assert(sizeof(OneQueryTask) == 32);

template <class T>
struct DecodeTask {
  // The new token. Each sequence's heads lie side by side.
  const T* q;
  const T* k;
  const T* v;
  i64 q_stride;
  i64 k_stride;
  i64 v_stride;
  T* y;

  // The KV cache, as [batch, KV heads, held or capacity, width]. `present` may be `past` itself.
  const T* past_k;
  const T* past_v;
  T* present_k;
  T* present_v;
  const int* last_positions;  // For each sequence, where the new token goes.

  // These may be null.
  const T* cosines;
  const T* sines;
  const i64* rotary_positions;
  const T* sinks;

  int kv_heads;
  int appends;  // If not, the cache has the new token already.
  int held;
  int capacity;
  int total;   // No key from here on is seen.
  int window;  // How many keys a query sees.
  int rotary_pairs;
  int table_rows;
  int interleaved;
  int has_sink;
  float scale;
  float softcap;
};
static_assert(sizeof(DecodeTask<u16>) == 176);

}  // namespace ortx::device
