// mma.cuh's product for operands of 8 bits, whose tiles lie in the registers in the same way.
#pragma once

#include "cuda_ops/device/mma.cuh"

namespace ortx::device {

// Two of a word's four 8-bit floats, as float16. E4M3 keeps its own exponent, and so comes out 256 times too small.
template <class T>
u32 as_half_pair(u32 codes, int pair) {
  const u32 high_bytes = (pair == 0 ? codes << 8 : codes) & 0xFF00FF00;
  if constexpr (is_same<T, f8e5m2>) return high_bytes;
  const u32 magnitudes = (high_bytes & 0x7F007F00) >> 1;
  const u32 nans = (magnitudes + 0x00800080) & 0x40004000;  // Only NaN has all its bits set, and so carries.
  return (high_bytes & 0x80008000) | magnitudes | nans;
}

// The 8-bit floats go through float16's instruction where the GPU has none for them, and for `Exact`: their own keeps
// fewer digits of a sum than float32 has.
template <class A, class B, bool Exact>
struct CodeSum {
  using Sum = Conditional<is_float<A>, float, int>;
  static constexpr bool kAsHalves = is_float<A> && (Exact || __CUDA_ARCH__ < 890);
  Sum sums[4] = {};
  Sum settled[4] = {};

  void add(const Fragment<A>& left, const Fragment<A>& right, int tile) {
    const Vector<u32, 4>& a = left.leading;
    const u32 b0 = right.leading[2 * tile];
    const u32 b1 = right.leading[2 * tile + 1];
#define ORTX_MMA(TypeA, TypeB, constraint, types)                                                                   \
  if constexpr (is_same<A, TypeA> && is_same<B, TypeB>)                                                             \
  asm("mma.sync.aligned.m16n8k32.row.col." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]), constraint(sums[3])                          \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (kAsHalves) {
      // K may go in any order that both operands share.
#pragma unroll
      for (int pair = 0; pair < 2; ++pair)
        multiply_add<f16>(sums,
                          {as_half_pair<A>(a[0], pair), as_half_pair<A>(a[1], pair), as_half_pair<A>(a[2], pair),
                           as_half_pair<A>(a[3], pair)},
                          as_half_pair<B>(b0, pair), as_half_pair<B>(b1, pair));
    } else {
      ORTX_MMA(i8, i8, "+r", "s32.s8.s8.s32");
      ORTX_MMA(i8, u8, "+r", "s32.s8.u8.s32");
      ORTX_MMA(u8, i8, "+r", "s32.u8.s8.s32");
      ORTX_MMA(u8, u8, "+r", "s32.u8.u8.s32");
      ORTX_MMA(f8e4m3fn, f8e4m3fn, "+f", "f32.e4m3.e4m3.f32");
      ORTX_MMA(f8e4m3fn, f8e5m2, "+f", "f32.e4m3.e5m2.f32");
      ORTX_MMA(f8e5m2, f8e4m3fn, "+f", "f32.e5m2.e4m3.f32");
      ORTX_MMA(f8e5m2, f8e5m2, "+f", "f32.e5m2.e5m2.f32");
    }
#undef ORTX_MMA
  }

  // As in TileSum.
  void settle() {
#pragma unroll
    for (int i = 0; i < (Exact ? 4 : 0); ++i) settled[i] += sums[i], sums[i] = 0;
  }

  Sum operator[](int i) const {
    constexpr int kFactor = kAsHalves ? (is_same<A, f8e4m3fn> ? 256 : 1) * (is_same<B, f8e4m3fn> ? 256 : 1) : 1;
    return (Exact ? settled[i] + sums[i] : sums[i]) * kFactor;
  }
};

}  // namespace ortx::device
