// The arguments of the kernel for one step of a decoder. Host code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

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
  int unused;
};
static_assert(sizeof(DecodeTask<u16>) == 176);

}  // namespace ortx::device
