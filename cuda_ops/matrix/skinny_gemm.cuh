// GEMV, and GEMM of up to 16 rows, as in a decoder's step. The weights are read once, so all that matters is that they
// never stop coming. They are the A operand of mma.sync, and the rows of x are its 8-column B operand. It needs sm_80.
//
// A multiprocessor has one persistent block, which may leave room for one of the next kernel. The block takes a group
// of tiles at a time, and `k_warps` warps share out each tile's K. Each warp keeps `Stages` steps of weights in flight
// with cp.async, in a ring of its own that runs on from tile to tile. The rings are filled before the PDL wait.
//
// Where several long rows of x would not fit in shared memory, the `SplitK` blocks of a cluster share out K too. Each
// then finishes some of the rows. Without clusters, x is taken a panel at a time.
//
// Barriers:
//   __syncwarp      A slot of the ring is read only once it has arrived, and filled only once it has been read.
//   __syncthreads   Around writing a panel of x, which most often is all of it.
//   sync_parts      Around the warps' partial sums.
//
// A lane's 16 bytes are neighbours along K, which is not the order of mma.sync. That is harmless, because x is read in
// the same order.
#pragma once

#include "cuda_ops/matrix/skinny_sums.cuh"

namespace ortx::device {

template <int SplitK, bool Publishes>
void sync_parts() {
  if constexpr (SplitK == 1)
    __syncthreads();
  else
    cluster_barrier<Publishes>();
}

// With `Gated`, x is multiplied by both matrices, and the epilogue gets a pair of sums. blockIdx.y counts `Rows`.
template <int Rows, int Warps, int Stages, int SplitK, bool Gated, class X, class Norm, class Weights, class Store>
void skinny_gemm(const X* x, const Norm& norm, const Weights& first, const Weights& second, const SkinnySizes& sizes,
                 const Store& store) {
  using Run = WeightRun<Weights>;
  using T = typename Run::Element;
  using Tile = WeightTile<Weights, Gated>;
  constexpr int kThreads = Warps * kWarpSize;
  using Stager = Conditional<Rows == 1, RowNormalizer<kThreads, Run, X, Norm>, RowCopier<kThreads, Run>>;
  constexpr int kStepK = 8 * Run::kLength;
  static_assert(Tile::kColumns % Store::kWidth == 0, "a stored vector lies in one tile");

  const int thread = threadIdx.x;
  const int warp = __shfl_sync(~0U, thread / kWarpSize, 0);
  const int k_shift = __ffs(sizes.k_warps) - 1;
  const int group_columns = Warps * Tile::kColumns >> k_shift;
  const int part = blockIdx.x % SplitK;
  const int first_group = blockIdx.x / SplitK;
  const int group_stride = gridDim.x / SplitK;
  const int first_step = ceil_div(sizes.k, kStepK) * part / SplitK;
  const int end_step = ceil_div(sizes.k, kStepK) * (part + 1) / SplitK;
  const int my_first_step = first_step + (warp & (sizes.k_warps - 1));
  const int first_row = blockIdx.y * Rows;
  const int rows = Rows == 1 ? 1 : smaller(sizes.m - first_row, Rows);

  u8* const ring = dynamic_shared() + warp * Stages * Run::kSlotBytes;
  auto* const partial =
      reinterpret_cast<float (*)[Rows][kPartialPitch]>(dynamic_shared() + Warps * Stages * Run::kSlotBytes);
  u8* const panel = reinterpret_cast<u8*>(partial + Warps);
  const int pitch = sizes.panel_steps * kStepK * sizeof(T) + PanelLayout<Run>::kPadding;

  const u64 policy = eviction_policy(true);
  Tile next{first, second, first_group * group_columns + (warp >> k_shift) * Tile::kColumns, sizes.n - 1, policy};
  int next_step = my_first_step;
  const auto fetch = [&](int slot) {
    if (next.top < sizes.n && my_first_step < end_step)
      Run::fetch(next, shared_address(ring + slot * Run::kSlotBytes), next_step, sizes.k);
    commit_copies();
    next_step += sizes.k_warps;
    if (next_step >= end_step) next_step = my_first_step, next.top += group_stride * group_columns;
  };

  start_next_kernel();
  if (!sizes.weights_are_constant) wait_for_producers();
  Stager stager(x, norm, sizes, first_row, rows);
#pragma unroll 1
  for (int slot = 0; slot < Stages; ++slot) fetch(slot);
  if (sizes.weights_are_constant) wait_for_producers();

  const int vectors = group_columns / Store::kWidth;  // In a group's row of results. A power of two.
  const int vector_shift = __ffs(vectors) - 1;
  int slot = 0;
#pragma unroll 1
  for (int group = first_group; group < sizes.groups; group += group_stride) {
    // The epilogue's operands arrive while the product runs.
    const auto row_of = [&](int item) { return (item >> vector_shift) * SplitK + part; };
    const auto column_of = [&](int item) { return group * group_columns + (item & (vectors - 1)) * Store::kWidth; };
    typename Store::Loaded loaded{};
    if (row_of(thread) < rows && column_of(thread) < sizes.n)
      loaded = store.load(first_row + row_of(thread), column_of(thread));
    if (group == first_group) stager.start();

    SkinnySums<Run, Rows, Stager::kOrders> sums;
    int step = my_first_step;
#pragma unroll 1
    for (int begin = first_step; begin < end_step; begin += sizes.panel_steps) {
      const int end = smaller(begin + sizes.panel_steps, end_step);
      if (group == first_group || sizes.panel_steps < end_step - first_step) {
        if (begin > first_step) __syncthreads();
        stager.stage(panel, pitch, begin * kStepK, end * kStepK);
        __syncthreads();
      }

#pragma unroll 1
      for (; step < end; step += sizes.k_warps) {
        wait_for_copies<Stages - 1>();
        __syncwarp();
        sums.read(ring + slot * Run::kSlotBytes, step);
        __syncwarp();
        fetch(slot);
        slot = slot + 1 == Stages ? 0 : slot + 1;
        sums.add(panel + (step - begin) * kStepK * sizeof(T), pitch, rows);
      }
    }

    if (group != first_group) sync_parts<SplitK, false>();  // The last group's partial sums have been read.
    sums.write(partial[warp]);
    sync_parts<SplitK, true>();

#pragma unroll 1
    for (int item = thread; row_of(item) < rows; item += kThreads) {
      if (column_of(item) >= sizes.n) continue;
      if (item != thread) loaded = store.load(first_row + row_of(item), column_of(item));
      const int column = (item & (vectors - 1)) * Store::kWidth;
      const float* mine = &partial[column / Tile::kColumns << k_shift][row_of(item)][column % Tile::kColumns];
      Conditional<Gated, Vector<float, 2>, float> totals[Store::kWidth] = {};
#pragma unroll(SplitK == 1 ? 4 : 1)
      for (int from = 0; from < sizes.k_warps; ++from, mine += Rows * kPartialPitch)
#pragma unroll
        for (int other = 0; other < SplitK; ++other) {
          const float* addends = mine;
          if constexpr (SplitK > 1) addends = in_block(mine, other);
          const auto leading = load_vector<Store::kWidth>(addends);
          const auto trailing = load_vector<Store::kWidth>(addends + (Gated ? Tile::kColumns : 0));
#pragma unroll
          for (int i = 0; i < Store::kWidth; ++i) {
            if constexpr (Gated)
              totals[i][0] += leading[i], totals[i][1] += trailing[i];
            else
              totals[i] += leading[i];
          }
        }
      store.finish(loaded, first_row + row_of(item), column_of(item), totals);
    }
  }
  if constexpr (SplitK > 1) cluster_barrier<false>();  // A block's shared memory goes when it exits.
}

}  // namespace ortx::device
