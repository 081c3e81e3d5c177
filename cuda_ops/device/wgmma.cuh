// The warpgroup matrix instructions of sm_90a. The products themselves are generated for their width by wgmma.h.
// Warp w of the group holds rows 16 w on, as a row of mma.cuh's tiles: sums 4 n to 4 n + 3 are those of tile n.
#pragma once

#include "cuda_ops/device/async.cuh"

namespace ortx::device {

// Rows of `RowBytes`, swizzled as the copy engine wrote them, in groups of 8.
template <int RowBytes>
u64 matrix_descriptor(u32 address) {
  constexpr u64 kSwizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
  return (address & 0x3FFFF) >> 4 | u64{1} << 16 | u64{8 * RowBytes / 16} << 32 | kSwizzle << 62;
}

inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int StillRunning>
void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillRunning) : "memory");
}

// Products work on registers behind the compiler's back. This keeps it from moving their uses across this point.
template <int Tiles, int Count>
void pin(float (&sums)[Tiles][Count]) {
#pragma unroll
  for (int i = 0; i < Tiles * Count; ++i) asm volatile("" : "+f"(sums[i / Count][i % Count])::"memory");
}

}  // namespace ortx::device
