// The first step of the merge sort, for items of one key: a block sorts a long run in shared memory.
#pragma once

#include "cuda_ops/device/collective.cuh"

namespace ortx::device {

// A bitonic sort of `run` items, a power of two, with a thread for each pair. Equal keys keep their order.
inline void sort_long_runs(const u64* keys, i64 length, int run, i64* order) {
  const i64 runs = ceil_div<i64>(length, run);
  const i64 row = blockIdx.x / runs;
  const i64 first = blockIdx.x % runs * run;
  const int count = static_cast<int>(smaller<i64>(run, length - first));
  u64* own_keys = shared_memory<u64>();
  int* items = reinterpret_cast<int*>(own_keys + run);
  for (int i = threadIdx.x; i < run; i += blockDim.x) {
    own_keys[i] = i < count ? keys[row * length + first + i] : ~0UL;
    items[i] = i;
  }
  __syncthreads();

  for (int size = 2; size <= run; size *= 2)
    for (int apart = size / 2; apart > 0; apart /= 2) {
      const int low = 2 * threadIdx.x - (threadIdx.x & (apart - 1));
      const int high = low + apart;
      const u64 low_key = own_keys[low];
      const u64 high_key = own_keys[high];
      const int low_item = items[low];
      const int high_item = items[high];
      const bool ascends = low_key < high_key || (low_key == high_key && low_item < high_item);
      if (ascends != ((low & size) == 0)) {
        own_keys[low] = high_key, own_keys[high] = low_key;
        items[low] = high_item, items[high] = low_item;
      }

      // A warp keeps to its own 64 items while this step and the next are that short.
      if (apart > kWarpSize || (apart == 1 && size >= 2 * kWarpSize))
        __syncthreads();
      else
        __syncwarp();
    }

  for (int i = threadIdx.x; i < count; i += blockDim.x) order[row * length + first + i] = first + items[i];
}

}  // namespace ortx::device
