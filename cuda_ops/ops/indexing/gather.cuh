#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// Maps [-size, size) to [0, size). Anything else raises the fault, and gives a negative number.
inline i64 checked_index(i64 index, i64 size, const Fault& fault) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  fault.raise();
  return -1;
}

// Where a tuple of indices points among the row-major elements of `sizes`; negative if it is out of range.
template <class Index, int Depth>
i64 tuple_offset(const Index* tuple, const Dims<Depth>& sizes, const Fault& fault) {
  i64 offset = 0;
  for (int axis = 0; axis < Depth; ++axis) {
    const i64 index = checked_index(tuple[axis], sizes[axis], fault);
    if (index < 0) return -1;
    offset = offset * sizes[axis] + index;
  }
  return offset;
}

// `data` is [outer, length, inner], and y is [outer, count, inner].
template <class T, class Index>
void gather(i64 i, Strided<T, 3> data, const Index* indices, i64 count, T* y, Fault fault) {
  Dims<3> at = unravel(i, Dims<3>{{data.shape[0], count, data.shape[2]}});
  at[1] = checked_index(indices[at[1]], data.shape[1], fault);
  y[i] = at[1] < 0 ? T{} : data[at];
}

template <class T, class Index, int Rank>
void gather_elements(i64 i, Strided<T, Rank> data, Strided<Index, Rank> indices, int axis, T* y, Fault fault) {
  Dims<Rank> at = unravel(i, indices.shape);
  const Index given = indices[at];
  i64 index = 0;
#pragma unroll
  for (int k = 0; k < Rank; ++k)  // Unlike at[axis], this leaves the coordinates in registers.
    if (k == axis) at[k] = index = checked_index(given, data.shape[k], fault);
  y[i] = index < 0 ? T{} : data[at];
}

// `data` is [batch, the indexed axes as one, slice], and y is [batch, count, slice].
template <class T, class Index, int Depth>
void gather_slices(i64 i, Strided<T, 3> data, const Index* indices, Dims<Depth> sizes, i64 count, T* y, Fault fault) {
  const i64 tuple = i / data.shape[2];
  const i64 offset = tuple_offset(indices + tuple * Depth, sizes, fault);
  y[i] = offset < 0 ? T{} : data(tuple / count, offset, i % data.shape[2]);
}

}  // namespace ortx::device
