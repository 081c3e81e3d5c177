#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/ops/helpers/quick_math.cuh"

namespace ortx::device {

// One thread's share of a row that kRowLanes threads hold in registers: every kRowLanes-th vector.
template <class T, int kWidth, int kRowLanes, int kVectors>
struct RowTile {
  using Real = T;
  static constexpr int kLanes = kRowLanes;
  static constexpr int kThreads = kLanes > 128 ? kLanes : 128;  // In a block, as RowTile::grid has it.
  static constexpr int kVectorWidth = kWidth;
  static constexpr int kSize = kWidth * kVectors;
  Vector<T, kWidth> vectors[kVectors];

  static i64 row() { return static_cast<i64>(blockIdx.x) * (blockDim.x / kLanes) + threadIdx.x / kLanes; }
  static int lane() { return threadIdx.x % kLanes; }
  static int column(int vector) { return (vector * kLanes + lane()) * kWidth; }
  // Whether the thread's i-th value lies within the row.
  static bool holds(int i, int length) { return column(i / kWidth) < length; }

  T& operator[](int i) { return vectors[i / kWidth][i % kWidth]; }

  template <class X>
  struct Fetched {
    Vector<X, kWidth> vectors[kVectors];
  };

  // Threads past the end read the last vector again, which keeps every load free of conditions.
  template <class X>
  static Fetched<X> fetch(const X* row, int length) {
    Fetched<X> fetched;
#pragma unroll
    for (int v = 0; v < kVectors; ++v)
      fetched.vectors[v] = load_vector<kWidth>(row + smaller(column(v), length - kWidth));
    return fetched;
  }
  template <class X>
  void take(const Fetched<X>& fetched, int length, T padding) {
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      (*this)[i] = holds(i, length) ? convert<T>(fetched.vectors[i / kWidth][i % kWidth]) : padding;
  }
  template <class X>
  void load(const X* row, int length, T padding) {
    take(fetch(row, length), length, padding);
  }
  // Values past the end are then left to chance.
  template <class X>
  void load_unpadded(const X* row, int length) {
    const Fetched<X> fetched = fetch(row, length);
#pragma unroll
    for (int v = 0; v < kVectors; ++v) vectors[v] = convert_each<T>(fetched.vectors[v]);
  }

  template <class Y>
  void store(Y* row, int length) const {
#pragma unroll
    for (int v = 0; v < kVectors; ++v)
      if (column(v) < length) store_vector(row + column(v), convert_each<Y>(vectors[v]));
  }
};

}  // namespace ortx::device
