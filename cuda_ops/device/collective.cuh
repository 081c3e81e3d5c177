// What the threads of a warp, block or cluster do together. Not for portable kernels.
#pragma once

#include "cuda_ops/device/async.cuh"

namespace ortx::device {

inline constexpr int kWarpSize = 32;

template <class T, class Shuffle>
T shuffle_words(T value, const Shuffle& shuffle_word) {
  constexpr int kWords = ceil_div<int>(sizeof(T), 4);
  union {
    T whole;
    u32 words[kWords];
  } pun{value};
#pragma unroll
  for (int i = 0; i < kWords; ++i) pun.words[i] = shuffle_word(pun.words[i]);
  return pun.whole;
}

// The value of another lane, for any plain type.
template <class T>
T shuffle(T value, int lane) {
  return shuffle_words(value, [=](u32 word) { return __shfl_sync(~0U, word, lane); });
}
// That of the lane whose number differs from this one's by `mask`.
template <class T>
T shuffle_xor(T value, int mask) {
  return shuffle_words(value, [=](u32 word) { return __shfl_xor_sync(~0U, word, mask); });
}

// Merges the values of the lanes that lie `kApart` apart within each run of `kLanes`. The whole warp must call it.
template <int kLanes, int kApart = 1, class T, class Merge>
T warp_reduce(T value, const Merge& merge) {
  static_assert(kLanes <= kWarpSize && (kLanes & (kLanes - 1)) == 0, "the lanes must divide a warp");
#pragma unroll
  for (int mask = kApart; mask < kLanes; mask *= 2) value = merge(value, shuffle_xor(value, mask));
  return value;
}

// Merges the values of each run of `kThreads` threads, and gives each of them the result. The order is fixed.
// The whole warp must call it, and for more than a warp the whole block.
template <int kThreads, class T, class Merge>
T group_reduce(T value, const Merge& merge) {
  if constexpr (kThreads <= kWarpSize) {
    return warp_reduce<kThreads>(value, merge);
  } else {
    constexpr int kWarps = kThreads / kWarpSize;
    __shared__ T of_warp[kWarpSize];
    value = warp_reduce<kWarpSize>(value, merge);
    if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    value = of_warp[threadIdx.x / kThreads * kWarps + threadIdx.x % kWarps];
    __syncthreads();  // The next call writes the same slots.
    return warp_reduce<kWarps>(value, merge);
  }
}

template <int kThreads, class T>
T group_sum(T value) {
  return group_reduce<kThreads>(value, [](T a, T b) { return a + b; });
}

// The block's dynamic shared memory.
template <class T>
T* shared_memory() {
  return reinterpret_cast<T*>(dynamic_shared());
}

// Clusters need sm_90. These are templates so that older targets never compile them.

// Every thread of the cluster waits here. With kPublishes, which costs a fence, it then sees what the others wrote.
template <bool kPublishes = true>
void cluster_barrier() {
  if constexpr (!kPublishes)
    asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
  else
    asm volatile("barrier.cluster.arrive.release;\nbarrier.cluster.wait.acquire;" ::: "memory");
}

// The same place in the shared memory of the cluster's block number `rank`.
template <class T>
T* in_block(T* shared, int rank) {
  T* remote;
  asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(shared), "r"(rank));
  return remote;
}

}  // namespace ortx::device
