#pragma once

#include "cuda_ops/fusion/elementwise.cuh"

namespace ortx::device {

// The k-th element that a thread writes is the `Shuffle`[k]-th that it read.
template <int... Shuffle, class From, class To, int Rank, int Reads, int Writes>
void copy_blocks(i64 block, const From* from, const Dims<Rank>& from_strides, const Dims<Reads>& from_offsets, To* to,
                 const Dims<Rank>& to_strides, const Dims<Writes>& to_offsets, const RowAxes<int, Rank>& blocks) {
  constexpr int kReadWidth = sizeof...(Shuffle) / Reads;
  constexpr int kWriteWidth = sizeof...(Shuffle) / Writes;
  const auto index = blocks.split(static_cast<int>(block));
#pragma unroll
  for (int axis = 0; axis < Rank; ++axis) {
    from += index.at[axis] * from_strides[axis];
    to += index.at[axis] * to_strides[axis];
  }
  Vector<From, kReadWidth> read[Reads];
#pragma unroll
  for (int i = 0; i < Reads; ++i) read[i] = load_vector<kReadWidth>(from + from_offsets[i]);
  const To shuffled[] = {convert<To>(read[Shuffle / kReadWidth][Shuffle % kReadWidth])...};
#pragma unroll
  for (int i = 0; i < Writes; ++i) {
    Vector<To, kWriteWidth> written;
#pragma unroll
    for (int k = 0; k < kWriteWidth; ++k) written[k] = shuffled[i * kWriteWidth + k];
    store_vector(to + to_offsets[i], written);
  }
}

}  // namespace ortx::device
