// GEMM and implicit-GEMM convolution on mma.sync, for sm_80 and later, a block to a tile. With split-K, which needs
// sm_90, the SplitK blocks of a cluster share one tile.
//
// All warps do the same work. They stand two abreast, each with 32 rows and half the columns. For every k-tile a warp
// starts its part of the cp.async loads for the k-tile Stages - 1 ahead, reads its fragments with ldmatrix, and
// multiplies. A stage is TileM rows of A and then TileN rows of B.
//
// Barriers:
//   wait_for_copies  This thread's part of the current stage has arrived. Each k-tile commits one group of copies, even
//                    an empty one, so that counting groups works to the end.
//   __syncthreads    So has every other thread's, and all warps have left the stage that is refilled next.
//   The epilogue's   The sums on their way through shared memory. See tile_store.cuh.
#pragma once

#include "cuda_ops/device/mma_codes.cuh"
#include "cuda_ops/matrix/tile_store.cuh"

namespace ortx::device {

// A stage is 128 bytes deep: 8 pieces to a row, shuffled by row so that ldmatrix meets no bank twice.
inline u32 piece_address(u32 base, int row, int piece) { return base + row * 128 + ((piece ^ (row & 7)) << 4); }

// Each thread copies the same piece of every (Threads / 8)-th row. K runs through the taps, piece by piece.
template <class T, int TileM, int TileN, int Threads, int Rank>
class StageLoader {
  static constexpr int kElements = 16 / sizeof(T);
  static constexpr int kRowsApart = Threads / 8;
  static_assert(TileM % kRowsApart == 0 && TileN % kRowsApart == 0, "every thread copies the same number of rows");
  static constexpr int kAxes = Windows<Rank>::kAxes;

 public:
  StageLoader(const T* a, const T* b, const GemmStrides& strides, const Tiling& tiling, const Windows<Rank>& windows,
              const Tile& tile)
      : b_(b + tile.batch * strides.b_batch), strides_(strides), tiling_(tiling), windows_(windows), left_(tile.left) {
    // Rows past the edge repeat the last one; their sums are never stored.
#pragma unroll
    for (int i = 0; i < TileM / kRowsApart; ++i) {
      const int row = smaller<int>(tile.top + threadIdx.x / 8 + i * kRowsApart, tiling.m - 1);
      a_rows_[i] = a + tile.batch * strides.a_batch + corner_of(windows, row, corners_[i]) * strides.a_row;
#pragma unroll
      for (int axis = 0; axis < Rank; ++axis) a_rows_[i] += corners_[i][axis] * windows.input_strides[axis];
    }
  }

  // What lies in the padding, or past the end of K, arrives as zeros.
  void load(int k_tile, u32 stage) const {
    const int piece = k_tile * 8 + threadIdx.x % 8;
    const int tap = smaller(piece / tiling_.pieces_in_tap, static_cast<int>(tiling_.taps) - 1);
    const int channel = (piece - tap * static_cast<int>(tiling_.pieces_in_tap)) * kElements;
    const int bytes = clamp(tiling_.k - channel, 0, kElements) * sizeof(T);
    int offset[kAxes];
    offset_of(windows_, tap, offset);
    i64 distance = channel;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) distance += offset[axis] * windows_.input_strides[axis];

#pragma unroll
    for (int i = 0; i < TileM / kRowsApart; ++i) {
      bool inside = bytes > 0;
#pragma unroll
      for (int axis = 0; axis < Rank; ++axis)
        inside &= static_cast<u32>(corners_[i][axis] + offset[axis]) < static_cast<u32>(windows_.input[axis]);
      copy_async(piece_address(stage, threadIdx.x / 8 + i * kRowsApart, threadIdx.x % 8),
                 inside ? a_rows_[i] + distance : b_, inside ? bytes : 0);
    }
    const T* b = b_ + tap * strides_.b_tap + (bytes > 0 ? channel : 0);
#pragma unroll
    for (int i = 0; i < TileN / kRowsApart; ++i) {
      const int row = threadIdx.x / 8 + i * kRowsApart;
      copy_async(piece_address(stage, TileM + row, threadIdx.x % 8),
                 b + smaller(left_ + row, tiling_.n - 1) * strides_.b_row, bytes);
    }
  }

 private:
  const T* a_rows_[TileM / kRowsApart];
  int corners_[TileM / kRowsApart][kAxes];
  const T* b_;
  const GemmStrides& strides_;
  const Tiling& tiling_;
  const Windows<Rank>& windows_;
  int left_;
};

// `Exact` gives float32's accuracy, from three TF32 products. See TileSum.
template <int TileM, int TileN, int SplitK, int Stages, bool Exact, class T, class B, int Rank, class Store>
__forceinline__ void warp_gemm(const T* a, const B* b, const GemmStrides& strides, const Tiling& tiling,
                               const Windows<Rank>& windows, const Store& store) {
  static_assert(TileM % 32 == 0, "a warp has 32 rows");
  static_assert(TileN % 32 == 0, "a warp has half the columns, and one ldmatrix loads 16");
  static_assert(Stages >= 2, "one stage is filled while another is read");
  static_assert(!Exact || is_same<T, float> || is_float_code<T>, "other types lose nothing to the tensor cores");
  static_assert(is_same<T, B> || sizeof(T) + sizeof(B) == 2, "only operands of 8 bits may differ in type");
  using Sums = Conditional<sizeof(T) == 1, CodeSum<T, B, Exact>, TileSum<T, Exact>>;
  constexpr int kThreads = 2 * TileM;
  constexpr int kPairs = TileN / 32;  // Of 8-column tiles, in one warp.
  constexpr int kStageBytes = (TileM + TileN) * 128;
  const u32 shared = shared_address(dynamic_shared());
  const int lane = threadIdx.x % 32;
  const int warp_top = threadIdx.x / 64 * 32;
  const int warp_left = threadIdx.x / 32 % 2 * (TileN / 2);

  const Tile tile = Tile::of_block<TileM, TileN, SplitK>(tiling);
  const StageLoader<T, TileM, TileN, kThreads, Rank> loader(a, reinterpret_cast<const T*>(b), strides, tiling, windows,
                                                            tile);
  TileStore<TileM, TileN, SplitK, kThreads, Conditional<is_float<T>, float, int>, Store> output(tiling, tile, store);
  output.start();

  // The prologue fills all stages but one.
  wait_for_producers();
#pragma unroll
  for (int k_tile = 0; k_tile < Stages - 1; ++k_tile) {
    if (k_tile < tile.k_tiles) loader.load(tile.first_k_tile + k_tile, shared + k_tile * kStageBytes);
    commit_copies();
  }
  output.fetch_early();

  // The mainloop.
  Sums sums[2][2 * kPairs];
#pragma unroll 1
  for (int k_tile = 0; k_tile < tile.k_tiles; ++k_tile) {
    wait_for_copies<Stages - 2>();
    __syncthreads();
    if (const int ahead = k_tile + Stages - 1; ahead < tile.k_tiles)
      loader.load(tile.first_k_tile + ahead, shared + ahead % Stages * kStageBytes);
    commit_copies();

    // Each mma.sync takes two pieces along K.
    const u32 stage = shared + k_tile % Stages * kStageBytes;
#pragma unroll
    for (int piece = 0; piece < 8; piece += 2) {
      Fragment<T> left[2];
#pragma unroll
      for (int m = 0; m < 2; ++m)
        left[m] = Fragment<T>(ldmatrix(piece_address(stage, warp_top + 16 * m + lane % 16, piece + lane / 16)));
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const int row = TileM + warp_left + 16 * pair + lane / 16 * 8 + lane % 8;
        const Fragment<T> right(ldmatrix(piece_address(stage, row, piece + lane / 8 % 2)));
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i / 2][2 * pair + i % 2].add(left[i / 2], right, i % 2);
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * kPairs; ++i) sums[i % 2][i / 2].settle();
  }

  // The epilogue.
  output.begin_staging();
#pragma unroll
  for (int n = 0; n < 2 * kPairs; ++n)
#pragma unroll
    for (int eighth = 0; eighth < 4; ++eighth) {
      const auto& sum = sums[eighth / 2][n];
      output.stage(warp_top + 8 * eighth + lane / 4, warp_left + 8 * n + lane % 4 * 2, sum[eighth % 2 * 2],
                   sum[eighth % 2 * 2 + 1]);
    }
  output.finish(store.tap);
}

}  // namespace ortx::device
