// The parts that a generated Store is made of, and the kernel that applies one on its own.
#pragma once

#include "cuda_ops/fusion/approximate.cuh"
#include "cuda_ops/ops/math/pointwise.cuh"

namespace ortx::device {

template <class Index, int Rank>
struct RowIndex {
  Index at[Rank > 0 ? Rank : 1];
};

// The axes that rows are counted along. Most often they have merged into one, and there is nothing to divide.
template <class Index, int Rank>
struct RowAxes {
  Conditional<is_same<Index, int>, Divisor, i64> sizes[Rank > 0 ? Rank : 1];

  RowIndex<Index, Rank> split(Index row) const {
    RowIndex<Index, Rank> index;
#pragma unroll
    for (int axis = Rank - 1; axis > 0; --axis) {
      index.at[axis] = row % sizes[axis];
      row = row / sizes[axis];
    }
    index.at[0] = row;
    return index;
  }
};

// Along a row, elements come in aligned runs of `Run`. With 0 they are all the same, and with -1 they lie apart.
template <class T, int Rank, int Run, bool VariesByRow>
struct Operand {
  T* data;
  Dims<Rank> row_strides;
  i64 column_stride;

  template <class Index>
  T* address(const RowIndex<Index, Rank>& row, Index column) const {
    Index offset = Run > 0 ? column : Run == 0 ? 0 : column * static_cast<Index>(column_stride);
#pragma unroll
    for (int axis = 0; axis < (VariesByRow ? Rank : 0); ++axis)
      offset += row.at[axis] * static_cast<Index>(row_strides[axis]);
    return data + offset;
  }

  template <int Width, class Index>
  Vector<T, Width> load(const RowIndex<Index, Rank>& row, Index column) const {
    constexpr int kStep = Run > 0 ? Run : 1;
    Vector<T, Width> values;
#pragma unroll
    for (int first = 0; first < Width; first += kStep) {
      const auto run = load_vector<kStep>(address(row, column + first));
#pragma unroll
      for (int i = 0; i < kStep; ++i) values[first + i] = run[i];
    }
    return values;
  }

  template <int Width, class Index>
  void store(const RowIndex<Index, Rank>& row, Index column, const Vector<T, Width>& values) const {
    store_vector(address(row, column), values);
  }
};

template <int Exponent, class T>
T whole_power(T x) {
  if constexpr (Exponent == 1)
    return x;
  else
    return x * whole_power<Exponent - 1>(x);
}

// For a Store with no Conv or MatMul before it.
struct NoSums {
  None operator[](int /*i*/) const { return {}; }
};

template <class Store, class Count>
void elementwise(i64 i, const Store& store, Count vectors_in_row) {
  using Index = typename Store::Index;
  const Index row = static_cast<Index>(i) / vectors_in_row;
  const Index column = static_cast<Index>(i) % vectors_in_row * Store::kWidth;
  store.finish(store.load(row, column), row, column, NoSums{});
}

}  // namespace ortx::device
