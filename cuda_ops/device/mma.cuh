// A warp's product of a 16-row and an 8-column tile, 32 bytes deep, on the tensor cores of sm_80 and later.
// Lane l holds rows l / 4 and l / 4 + 8 of the result, at columns 2 (l % 4) and the next.
#pragma once

#include "cuda_ops/device/async.cuh"

namespace ortx::device {

// Four blocks of 8 rows by 16 bytes. Lanes 8i to 8i + 7 give the addresses of block i's rows.
template <bool Transposed = false>
Vector<u32, 4> ldmatrix(u32 row_address) {
  Vector<u32, 4> r;
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(row_address)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(row_address)
                 : "memory");
  return r;
}

template <class T>
void multiply_add(float (&sum)[4], const Vector<u32, 4>& a, u32 b0, u32 b1) {
#define ORTX_MMA(kind)                                                                                \
  asm("mma.sync.aligned." kind ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                        \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (is_same<T, f16>)
    ORTX_MMA("m16n8k16.row.col.f32.f16.f16");
  else if constexpr (is_same<T, bf16>)
    ORTX_MMA("m16n8k16.row.col.f32.bf16.bf16");
  else
    ORTX_MMA("m16n8k8.row.col.f32.tf32.tf32");
#undef ORTX_MMA
}

template <class T>
u32 pack_pair(float first, float second) {
  u32 pair;
  if constexpr (is_same<T, f16>)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// An A tile, or two B tiles. A float is rounded to TF32's 11 bits, and `rest` is what that left out.
template <class T>
struct Fragment {
  Vector<u32, 4> leading;
  Vector<u32, 4> rest;

  Fragment() = default;
  explicit Fragment(const Vector<u32, 4>& words) : leading(words) {
    if constexpr (is_same<T, float>) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(leading[i]) : "f"(__uint_as_float(words[i])));
        rest[i] = __float_as_uint(__uint_as_float(words[i]) - __uint_as_float(leading[i]));
      }
    }
  }
};

// With `Exact`, three TF32 products make up for one of float32's accuracy.
template <class T, bool Exact>
struct TileSum {
  float leading[4] = {};
  float correction[4] = {};
  float settled[4] = {};

  void add(const Fragment<T>& a, const Fragment<T>& b, int tile) {
    multiply_add<T>(leading, a.leading, b.leading[2 * tile], b.leading[2 * tile + 1]);
    if constexpr (Exact) {
      multiply_add<T>(correction, a.rest, b.leading[2 * tile], b.leading[2 * tile + 1]);
      multiply_add<T>(correction, a.leading, b.rest[2 * tile], b.rest[2 * tile + 1]);
    }
  }

  // The tensor cores truncate as they add, which would bias a long sum. After each k-tile, it moves to a rounded one.
  void settle() {
#pragma unroll
    for (int i = 0; i < (Exact ? 4 : 0); ++i) settled[i] += leading[i], leading[i] = 0;
  }

  void scale_row(int half, float factor) {
#pragma unroll
    for (int i = 2 * half; i < 2 * half + 2; ++i) {
      if constexpr (Exact)
        settled[i] *= factor, correction[i] *= factor;  // It has just settled.
      else
        leading[i] *= factor;
    }
  }

  // An infinite operand leaves NaN in the correction, and the leading sum is then the whole answer.
  float operator[](int i) const {
    if constexpr (!Exact) return leading[i];
    const float sum = settled[i] + leading[i];
    return isfinite(sum) ? sum + correction[i] : sum;
  }
};

}  // namespace ortx::device
