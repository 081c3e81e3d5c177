#pragma once

#include "cuda_ops/fusion/elementwise.cuh"

namespace ortx::device {

// A Store whose operand is contiguous down the rows of each `height` x `columns` plane, while its output is
// contiguous along them. Each block of 128 threads turns one tile round.
template <int Tile, class Store>
void transposing(const Store& store, int height, int columns, Divisor tiles_down, Divisor tiles_across) {
  static_assert(Store::kWidth == 1 && Tile == 32, "a warp takes one line of the tile, an element to a lane");
  using Index = typename Store::Index;
  constexpr int kLines = Tile / 4;
  __shared__ Vector<typename Store::Out, 1> tile[Tile][Tile + 1];

  const int block = blockIdx.x;
  const int left = block % tiles_across * Tile;
  const int top = block / tiles_across % tiles_down * Tile;
  const Index plane = static_cast<Index>(block / tiles_across / tiles_down) * height;
  const int lane = threadIdx.x % 32;
  const int first_line = threadIdx.x / 32 * kLines;

  typename Store::Loaded loaded[kLines];
#pragma unroll
  for (int i = 0; i < kLines; ++i)
    loaded[i] = store.load(plane + smaller(top + lane, height - 1), smaller(left + first_line + i, columns - 1));
#pragma unroll
  for (int i = 0; i < kLines; ++i) tile[lane][first_line + i] = store.compute(loaded[i], NoSums{});
  __syncthreads();
#pragma unroll
  for (int line = first_line; line < first_line + kLines; ++line)
    if (top + line < height && left + lane < columns)
      store.out.store(store.rows.split(plane + top + line), static_cast<Index>(left + lane), tile[line][lane]);
}

}  // namespace ortx::device
