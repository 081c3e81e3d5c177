#pragma once

#include "cuda_ops/fusion/taps.cuh"
#include "cuda_ops/ops/helpers/row_tile.cuh"

namespace ortx::device {

// `add(i, sum)` adds the term of a thread's i-th value. Each vector has a sum of its own, so that they overlap.
template <class Tile, class Add>
typename Tile::Real add_terms(const Add& add) {
  typename Tile::Real total = 0;
#pragma unroll
  for (int first = 0; first < Tile::kSize; first += Tile::kVectorWidth) {
    typename Tile::Real sum = 0;
#pragma unroll
    for (int i = first; i < first + Tile::kVectorWidth; ++i) sum = add(i, sum);
    total += sum;
  }
  return total;
}

// To a mean square of 1, and with kCentres to a mean of 0. All the threads of the row call it. It returns the
// mean, and the reciprocal of the deviation.
template <bool kCentres, class Tile>
Vector<typename Tile::Real, 2> normalize_row(Tile& values, int length, typename Tile::Real epsilon) {
  using Real = typename Tile::Real;
  const Real share = 1 / static_cast<Real>(length);
  Real mean = 0;
  if constexpr (kCentres) {
    mean = group_sum<Tile::kLanes>(add_terms<Tile>([&](int i, Real sum) { return sum + values[i]; })) * share;
#pragma unroll
    for (int i = 0; i < Tile::kSize; ++i) values[i] -= Tile::holds(i, length) ? mean : 0;
  }

  // A large mean is rounded coarsely, so what is left of it is summed again beside the squares.
  struct Sums {
    Real values;
    Real squares;
  } sums{add_terms<Tile>([&](int i, Real sum) { return sum + values[i]; }),
         add_terms<Tile>([&](int i, Real sum) { return sum + values[i] * values[i]; })};
  sums =
      group_reduce<Tile::kLanes>(sums, [](Sums a, Sums b) { return Sums{a.values + b.values, a.squares + b.squares}; });
  const Real residue = kCentres ? sums.values * share : 0;
  const Real factor = rsqrt(larger<Real>(sums.squares * share - residue * residue, 0) + epsilon);
#pragma unroll
  for (int i = 0; i < Tile::kSize; ++i) values[i] = (values[i] - residue) * factor;
  return {mean + residue, factor};
}

// `rows` holds the first element of each row, and the outputs are dense. With kHolds, scale and bias are constants.
// They are then fetched while the kernel before this one still runs, and kept for all the rows that a block works
// through.
template <class Tile, bool kCentres, bool kHolds, class X, int kRank, class Scale, class Bias, class Y, class Mean,
          class Inverse, class Tap>
void normalize_in_registers(Strided<X, kRank> rows, const Scale* scale, const Bias* bias, Y* y, Mean* mean,
                            Inverse* inverse_deviation, int length, typename Tile::Real epsilon, const Tap& tap) {
  constexpr int kRowsInBlock = Tile::kThreads / Tile::kLanes;
  const i64 count = rows.shape.product();
  const i64 stride = i64{gridDim.x} * kRowsInBlock;
  const auto start_of = [&](i64 row) { return &rows.flat(smaller(row, count - 1)); };
  const X* first = start_of(Tile::row());
  Tile scales;
  Tile biases;
  const auto load_parameters = [&] {
    if constexpr (present<Scale>) scales.load_unpadded(scale, length);
    if constexpr (present<Bias>) biases.load_unpadded(bias, length);
  };
  if constexpr (kHolds) {
    start_next_kernel_if_short();
    load_parameters();
    wait_to_read(first);
  }

  auto writer = tap.writer();
  auto fetched = Tile::fetch(first, length);
#pragma unroll 1
  for (i64 row = Tile::row();; row += stride) {
    const bool is_last = !kHolds || row - threadIdx.x / Tile::kLanes + stride >= count;  // Alike for the whole block.
    Tile values;
    values.take(fetched, length, 0);
    if (!is_last) fetched = Tile::fetch(start_of(row + stride), length);
    const auto statistics = normalize_row<kCentres>(values, length, epsilon);
    if (row < count && Tile::lane() == 0) {
      if constexpr (present<Mean>) mean[row] = convert<Mean>(statistics[0]);
      if constexpr (present<Inverse>) inverse_deviation[row] = convert<Inverse>(statistics[1]);
    }

    if constexpr (!kHolds) load_parameters();
#pragma unroll
    for (int i = 0; i < Tile::kSize; ++i) {
      if constexpr (present<Scale>) values[i] *= scales[i];
      if constexpr (present<Bias>) values[i] += biases[i];
    }
#pragma unroll
    for (int v = 0; v < Tile::kSize / Tile::kVectorWidth; ++v)
      if (row < count && Tile::column(v) < length) writer.store(y, row * length + Tile::column(v), values.vectors[v]);
    if (is_last) break;
  }
  writer.template finish<Tile::kThreads>(blockIdx.x);
}

}  // namespace ortx::device
