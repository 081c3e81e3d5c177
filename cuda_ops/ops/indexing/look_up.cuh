// A Gather of a table's rows, with element-wise work as its epilogue.
#pragma once

#include "cuda_ops/fusion/elementwise.cuh"
#include "cuda_ops/ops/helpers/quick_math.cuh"
#include "cuda_ops/ops/indexing/gather.cuh"

namespace ortx::device {

template <class T, class Index, class Store, class Count>
void look_up(i64 i, Strided<T, 2> table, const Index* indices, Count vectors_in_row, const Store& store, Fault fault) {
  const auto row = static_cast<typename Store::Index>(i) / vectors_in_row;
  const auto column = static_cast<typename Store::Index>(i) % vectors_in_row * Store::kWidth;
  const auto loaded = store.load(row, column);
  const i64 index = larger<i64>(checked_index(indices[row], table.shape[0], fault), 0);
  store.finish(loaded, row, column, convert_each<float>(load_vector<Store::kWidth>(&table(index, column))));
}

}  // namespace ortx::device
