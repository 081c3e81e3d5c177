// A tap sees the values that a kernel stores, for the quantiser that comes next. Each thread takes a `Writer` from it:
//
//   store(y, offset, values)   in place of storing a vector of floats at y + offset
//   see(values)                for a kernel that stores them itself; only a RangeTap or no tap may be given to it
//   finish<Threads>(place)     at the end, by all of a warp or all of the block. Each such group has its own place.
#pragma once

#include "cuda_ops/fusion/codes.cuh"
#include "cuda_ops/ops/helpers/quick_math.cuh"
#ifdef __CUDA_ARCH__
#include "cuda_ops/device/collective.cuh"
#endif

namespace ortx::device {

struct NoTap {
  int unused;

  NoTap writer() const { return *this; }
  template <class Y, class Real, int N>
  void store(Y* y, i64 offset, const Vector<Real, N>& values) const {
    store_vector(y + offset, convert_each<Y>(values));
  }
  template <class Values>
  void see(const Values& /*values*/) const {}
  template <int Threads>
  void finish(int /*place*/) const {}
};

// Quantises the values. Their codes lie as they do.
template <class T, bool KeepsValues, bool HasZeroPoint>
struct CodeTap : NoTap {
  float factor;
  T* codes;
  float zero_point;

  CodeTap writer() const { return *this; }
  template <class Y, int N>
  void store(Y* y, i64 offset, Vector<float, N> values) const {
    if constexpr (KeepsValues) NoTap::store(y, offset, values);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = __fmul_rn(values[i], factor);
      if constexpr (HasZeroPoint) values[i] = with_zero_point<T>(values[i], zero_point);
    }
    store_vector(codes + offset, to_codes<T>(values));
  }
};

// The least and the greatest of some values and 0.
struct alignas(8) Range {
  float low;
  float high;

  static Range merge(Range a, Range b) { return {extreme_of<false>(a.low, b.low), extreme_of<true>(a.high, b.high)}; }
  template <class T, int N>
  void see(const Vector<T, N>& values) {
#pragma unroll
    for (int i = 0; i < N; ++i) *this = merge(*this, {widen(values[i]), widen(values[i])});
  }
};

#ifdef __CUDA_ARCH__
// Leaves the range of each group of threads for the next kernel to merge, which takes no atomics and nothing to reset.
struct RangeTap {
  Range* ranges;

  struct Writer : Range {
    Range* ranges;

    template <class Y, int N>
    void store(Y* y, i64 offset, const Vector<float, N>& values) {
      see(values);
      NoTap{}.store(y, offset, values);
    }
    template <int Threads>
    void finish(int place) const {
      const Range range = group_reduce<Threads, Range>(*this, merge);
      if (threadIdx.x % Threads == 0) ranges[place] = range;
    }
  };
  Writer writer() const { return {{}, ranges}; }
};
#endif

}  // namespace ortx::device
