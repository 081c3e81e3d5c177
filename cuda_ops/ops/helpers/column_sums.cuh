#pragma once

#include "cuda_ops/device/collective.cuh"

namespace ortx::device {

// Adds up each column of a table in shared memory, in a fixed order, and calls deliver(column, sum) in one thread. All
// `Threads` of the block call it. Eight lanes share a column, so a pitch that is an odd multiple of 4 keeps them apart.
template <int Threads, class Deliver>
void sum_columns(const float* table, int rows, int columns, int pitch, const Deliver& deliver) {
  constexpr int kTeam = 8;
  for (int first = 0; first < columns; first += Threads / kTeam) {
    const int column = first + threadIdx.x / kTeam;
    float sum = 0;
#pragma unroll 4
    for (int row = threadIdx.x % kTeam; column < columns && row < rows; row += kTeam)
      sum += table[row * pitch + column];
    sum = group_sum<kTeam>(sum);
    if (column < columns && threadIdx.x % kTeam == 0) deliver(column, sum);
  }
}

}  // namespace ortx::device
