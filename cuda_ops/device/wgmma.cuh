// The warpgroup matrix instructions of sm_90a. Each wgmma itself is generated for its width by wgmma.h.
// Warp w of the group holds rows 16 w on, as a row of mma.cuh's tiles: sums 4 n to 4 n + 3 are those of tile n.
#pragma once

#include "cuda_ops/device/async.cuh"

namespace ortx::device {

// Rows of `KBytes`, swizzled as TMA wrote them, in groups of 8 that start `GroupBytes` apart.
template <int KBytes, int GroupBytes = 8 * KBytes>
u64 matrix_descriptor(u32 address) {
  constexpr u64 kSwizzle = KBytes == 128 ? 1 : KBytes == 64 ? 2 : 3;
  return (address & 0x3FFFF) >> 4 | u64{1} << 16 | u64{GroupBytes / 16} << 32 | kSwizzle << 62;
}

// The same matrix, so many bytes further on. No carry leaves the low word, and a 64-bit sum would be slower.
inline u64 moved(u64 descriptor, u32 bytes) {
  return descriptor & ~u64{0xFFFFFFFF} | (static_cast<u32>(descriptor) + bytes / 16);
}

inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int StillRunning>
void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillRunning) : "memory");
}

// A wgmma works on registers behind the compiler's back. This keeps it from moving their uses across this point.
template <int Tiles, int Count>
void pin(float (&sums)[Tiles][Count]) {
#pragma unroll
  for (int i = 0; i < Tiles * Count; ++i) asm volatile("" : "+f"(sums[i / Count][i % Count])::"memory");
}
template <int Tiles, int Count>
void pin(int (&sums)[Tiles][Count]) {
#pragma unroll
  for (int i = 0; i < Tiles * Count; ++i) asm volatile("" : "+r"(sums[i / Count][i % Count])::"memory");
}

}  // namespace ortx::device
