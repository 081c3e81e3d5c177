// Softmax over the rows of dense arrays that are aligned to 16 bytes.
#pragma once

#include "cuda_ops/ops/helpers/row_tile.cuh"
#include "cuda_ops/ops/norm/softmax.cuh"
#include "cuda_ops/ops/reduce/reduce_fast.cuh"

namespace ortx::device {

template <bool kLogarithm, class Tile, class X, class Y>
void softmax_in_registers(const X* x, Y* y, i64 rows, int length) {
  using Real = typename Tile::Real;
  const i64 start = smaller(Tile::row(), rows - 1) * length;
  Tile values;
  values.load(x + start, length, -infinity());

  Real peak = values[0];
#pragma unroll
  for (int i = 1; i < Tile::kSize; ++i) peak = fmax(peak, values[i]);
  peak = group_reduce<Tile::kLanes>(peak, [](Real a, Real b) { return fmax(a, b); });

  // For the logarithm, the 1 of each peak is counted apart, since it would absorb the small terms.
  Real sum = 0;
  Real peaks = 0;
#pragma unroll
  for (int i = 0; i < Tile::kSize; ++i) {
    const Real gap = values[i] - peak;
    const Real power = quick_exp(gap);
    const bool is_apart = kLogarithm && gap == 0;
    values[i] = kLogarithm ? gap : power;
    sum += is_apart ? 0 : power;
    peaks += is_apart ? 1 : 0;
  }
  sum = group_sum<Tile::kLanes>(sum);
  if constexpr (kLogarithm) peaks = group_sum<Tile::kLanes>(peaks);

  const Real total = kLogarithm ? log1p(sum + (peaks - 1)) : 1 / sum;
#pragma unroll
  for (int i = 0; i < Tile::kSize; ++i) values[i] = kLogarithm ? values[i] - total : values[i] * total;
  if (Tile::row() < rows) values.store(y + start, length);
}

// A block for each row, of any alignment. With kCached the row waits in shared memory between its two readings, and
// otherwise in the L2 cache. A thread reads back only what it stored itself, so that needs no barrier.
template <bool kLogarithm, int kThreads, bool kCached, class X, class Y>
void softmax_long_rows(const X* x, Y* y, int length) {
  using Real = Compute<X>;
  using Statistics = reducers::SoftmaxStatistics<X, kLogarithm>;
  constexpr int kWidth = 16 / sizeof(X);
  const int thread = threadIdx.x;
  const i64 start = static_cast<i64>(blockIdx.x) * length;
  const AlignedRun<kWidth> run(start, length);
  const X* body = x + start + run.head;
  X* cache = shared_memory<X>();

  // The first threads each take one element of the ragged ends.
  const bool has_end = thread < run.head + run.tail;
  const i64 end_index = start + (thread < run.head ? thread : thread + run.vectors * kWidth);
  const X end = has_end ? x[end_index] : X{};

  const Statistics statistics{};
  auto state = statistics.start();
  for_each_vector<kWidth, kThreads, 8>(body, kWidth, thread, run.vectors, [&](const auto& stored, int k) {
    if constexpr (kCached) store_vector(cache + k * kWidth, stored);
    const Vector<Real, kWidth> values = convert_each<Real>(stored);
    if constexpr (kLogarithm) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) state = statistics.add(state, values[i], 0);
    } else {
      Real peak = state.peak;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) peak = fmax(peak, values[i]);
      const Real origin = peak == -infinity() ? 0 : peak;  // So that masked elements count 0 before any other is seen.
      Real sum = state.sum * quick_exp(state.peak - origin);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sum += quick_exp(values[i] - origin);
      state = {peak, sum};
    }
  });
  if (has_end) state = statistics.add(state, widen(end), 0);
  state = group_reduce<kThreads>(state, [&](auto a, auto b) { return statistics.merge(a, b); });

  const Real total = Statistics::finish(state);
  for_each_vector<kWidth, kThreads, 4>(kCached ? cache : body, kWidth, thread, run.vectors,
                                       [&](const auto& stored, int k) {
                                         Vector<Real, kWidth> values = convert_each<Real>(stored);
#pragma unroll
                                         for (int i = 0; i < kWidth; ++i)
                                           values[i] = softmax_of<kLogarithm>(values[i], state.peak, total);
                                         store_vector(y + start + run.head + k * kWidth, convert_each<Y>(values));
                                       });
  if (has_end) y[end_index] = convert<Y>(softmax_of<kLogarithm>(widen(end), state.peak, total));
}

}  // namespace ortx::device
