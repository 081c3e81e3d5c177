// The parts that a generated Store is made of, and the kernel that applies one on its own.
#pragma once

#include "cuda_ops/fusion/approximate.cuh"
#include "cuda_ops/fusion/codes.cuh"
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

// One value for a whole vector.
template <class T>
struct Repeated {
  T value;

  T operator[](int /*i*/) const { return value; }
};

// Along a row, elements come in aligned runs of `Run`. With 0 they are all the same, and with -1 they lie apart.
template <class T, int Rank, int Run, bool VariesByRow>
struct Operand {
  T* data;
  Dims<Rank> row_strides;
  i64 column_stride;

  static constexpr bool kPacked = (is_integer_code<T> || is_float_code<T>) && Run >= 4;
  template <int Width>
  using Loaded = Conditional<Run == 0, Repeated<T>, Conditional<kPacked, PackedCodes<T, Width>, Vector<T, Width>>>;

  template <class Index>
  T* address(const RowIndex<Index, Rank>& row, Index column) const {
    Index offset = Run > 0 ? column : Run == 0 ? 0 : column * static_cast<Index>(column_stride);
#pragma unroll
    for (int axis = 0; axis < (VariesByRow ? Rank : 0); ++axis)
      offset += row.at[axis] * static_cast<Index>(row_strides[axis]);
    return data + offset;
  }

  template <int Width, class Index>
  Loaded<Width> load(const RowIndex<Index, Rank>& row, Index column) const {
    constexpr int kStep = Run > 0 ? Run : 1;
    Loaded<Width> values;
    if constexpr (Run == 0) {
      values.value = *address(row, column);
    } else {
#pragma unroll
      for (int first = 0; first < Width; first += kStep) {
        if constexpr (kPacked) {
          const auto run = load_vector<kStep / 4>(reinterpret_cast<const u32*>(address(row, column + first)));
#pragma unroll
          for (int i = 0; i < kStep / 4; ++i) values.words[first / 4 + i] = run[i];
        } else {
          const auto run = load_vector<kStep>(address(row, column + first));
#pragma unroll
          for (int i = 0; i < kStep; ++i) values[first + i] = run[i];
        }
      }
    }
    return values;
  }

  template <class Index, class Values>
  void store(const RowIndex<Index, Rank>& row, Index column, const Values& values) const {
    store_vector(address(row, column), values);
  }
};

// An operand of a convolution's epilogue that is the same for all pixels but those near the image's edges. Along each
// axis, the pixels from `first_inner` to `last_inner` share an entry, and each other pixel has its own.
template <int Rank>
struct EdgeTable {
  const int* entries;  // One for each column, at each place.
  Dims<Rank> first_inner;
  Dims<Rank> last_inner;
  Dims<Rank> strides;
  RowAxes<int, Rank + 1> pixels;

  template <int Width>
  using Loaded = Vector<int, Width>;

  template <int Width>
  Vector<int, Width> load(int row, int column) const {
    const auto pixel = pixels.split(row);
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) {
      const int at = pixel.at[axis + 1];
      const int place = smaller<int>(at, first_inner[axis]) + larger<int>(at - static_cast<int>(last_inner[axis]), 0);
      column += place * static_cast<int>(strides[axis]);
    }
    return load_vector<Width>(entries + column);
  }
};

template <int Exponent, class T>
T whole_power(T x) {
  if constexpr (Exponent == 1)
    return x;
  else
    return x * whole_power<Exponent - 1>(x);
}

// Lets a kernel treat two products with interleaved columns as one. Each pair of its sums gives one result.
template <class Store>
struct PairedStore : Store {
  using Index = typename Store::Index;
  static constexpr int kWidth = 2 * Store::kWidth;

  auto load_by_row(Index row, Index column) const { return Store::load_by_row(row, column >> 1); }
  auto load_by_column(Index column) const { return Store::load_by_column(column >> 1); }
  auto load(Index row, Index column) const { return Store::load(row, column >> 1); }
  auto compute(const typename Store::Loaded& loaded, const Vector<float, kWidth>& sums) const {
    Vector<float, 2> pairs[Store::kWidth];
#pragma unroll
    for (int i = 0; i < Store::kWidth; ++i) pairs[i] = {sums[2 * i], sums[2 * i + 1]};
    return Store::compute(loaded, pairs);
  }
  auto* address(Index row, Index column) const { return Store::address(row, column >> 1); }
  template <class Results>
  void write(Index row, Index column, const Results& results) const {
    Store::write(row, column >> 1, results);
  }
};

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
