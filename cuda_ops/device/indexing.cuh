// Shapes, strides and divisors. Safe to include from host code, for structs that both sides share.
#pragma once

#include "cuda_ops/device/integers.cuh"

namespace ortx::device {

template <int N>
struct Dims {
  static constexpr int kRank = N;
  i64 at[N > 0 ? N : 1];

  i64& operator[](int axis) { return at[axis]; }
  i64 operator[](int axis) const { return at[axis]; }
  i64 product() const {
    i64 result = 1;
    for (int axis = 0; axis < N; ++axis) result *= at[axis];
    return result;
  }
};

// The coordinates of the i-th element of `shape`, in row-major order.
template <int N>
Dims<N> unravel(i64 i, const Dims<N>& shape) {
  Dims<N> index{};
  for (int axis = N - 1; axis > 0; --axis) {
    index[axis] = i % shape[axis];
    i /= shape[axis];
  }
  index[0] = i;
  return index;
}

template <class T, int N>
struct Strided {
  static constexpr int kRank = N;
  T* data;
  Dims<N> shape;
  Dims<N> strides;

  T& operator[](const Dims<N>& index) const {
    i64 offset = 0;
    for (int axis = 0; axis < N; ++axis) offset += index[axis] * strides[axis];
    return data[offset];
  }
  template <class... Index>
  T& operator()(Index... index) const {
    static_assert(sizeof...(Index) == N, "one index for each axis");
    return (*this)[Dims<N>{{static_cast<i64>(index)...}}];
  }
  T& flat(i64 i) const { return (*this)[unravel(i, shape)]; }
};

// Divides numbers below 2^31 with a multiplication and a shift. The operators are in prelude.cuh.
struct Divisor {
  u32 value;
  u32 multiplier;
  u32 shift;

  explicit operator int() const { return static_cast<int>(value); }
};

}  // namespace ortx::device
