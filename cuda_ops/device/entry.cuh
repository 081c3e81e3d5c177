// What the generated entry point of every kernel does around its function.
#pragma once

#include "cuda_ops/device/prefetch.cuh"
#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

template <class Body>
void for_each_index(i64 count, const Body& body) {
  const i64 step = static_cast<i64>(gridDim.x) * blockDim.x;
#pragma unroll 1
  for (i64 i = static_cast<i64>(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

inline void prefetch_share(const Prefetch& prefetch) {
#if __CUDA_ARCH__ >= 900
  if (prefetch.bytes == 0 || threadIdx.x != blockDim.x - 1 || blockIdx.z != 0) return;
  const i64 start = (static_cast<i64>(blockIdx.y) * gridDim.x + blockIdx.x) * prefetch.share;
  if (start < prefetch.bytes)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(static_cast<const u8*>(prefetch.address) + start),
                 "r"(smaller(prefetch.share, prefetch.bytes - static_cast<int>(start))));
#endif
}

// When profiling, notes when the kernel ends, in nanoseconds. Kernels overlap, so the time between two ends is the
// only fair measure of what the later one costs. Early blocks of a large grid stay out, to keep the atomics cheap.
inline void note_end(u64* clock) {
#ifdef __CUDA_ARCH__
  if (clock == nullptr || threadIdx.x != 0) return;
  const u64 block = (static_cast<u64>(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  if (block + 1024 < static_cast<u64>(gridDim.x) * gridDim.y * gridDim.z) return;
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  asm volatile("red.global.max.u64 [%0], %1;" ::"l"(clock), "l"(now) : "memory");
#endif
}

inline void do_nothing(i64 /*i*/) {}

// Puts a traced tensor into memory. A float comes as the bits of a double.
template <bool Floating, class T, int N>
void write_sizes(i64 i, const Dims<N>& values, T* y) {
  const i64 bits = values[static_cast<int>(i)];
  if constexpr (Floating)
    y[i] = convert<T>(*reinterpret_cast<const double*>(&bits));
  else
    y[i] = static_cast<T>(bits);
}

// Types narrower than a byte, between ONNX's packing and one element to a byte.
template <int Bits>
void unpack_element(i64 i, const u8* packed, u8* elements) {
  const i64 shift = i * Bits % 8;
  u32 word = packed[i * Bits / 8];
  if (shift + Bits > 8) word |= packed[i * Bits / 8 + 1] << 8;
  elements[i] = word >> shift & ((1 << Bits) - 1);
}

template <int Bits>
void pack_byte(i64 byte, const u8* elements, i64 count, u8* packed) {
  u32 bits = 0;
  // The window starts a byte early, since the first element may too.
  for (i64 i = byte * 8 / Bits; i * Bits < (byte + 1) * 8 && i < count; ++i)
    bits |= (elements[i] & ((1 << Bits) - 1)) << (i * Bits - (byte - 1) * 8);
  packed[byte] = static_cast<u8>(bits >> 8);
}

}  // namespace ortx::device
