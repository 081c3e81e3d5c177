#pragma once

#include "cuda_ops/ops/helpers/quick_math.cuh"

namespace ortx::device {

// One axis of a resampling. Its tables are [taps, output], and it has no weights if it only picks elements.
template <class Index, class Weight, class Size>
struct ResizeAxis {
  Index* sources;
  Weight* weights;
  i64 input;
  i64 taps;
  Size output;
};

template <class Y, class Real>
Y interpolated(Real value) {
  if constexpr (is_float<Y>) {
    return convert<Y>(value);
  } else {
    value = rint(value);
    return value >= static_cast<Real>(highest<Y>()) ? highest<Y>() : convert<Y>(larger<Real>(value, lowest<Y>()));
  }
}

// Resamples two axes of a dense [outer, rows, columns, inner]. A thread writes kWidth neighbours: along `inner`, or
// along the columns if inner is 1. kRowTaps and kColumnTaps are the numbers of taps, or 0 to read them at run time.
// In y, runs of a longer `inner` lie `pitch` apart.
template <int kWidth, bool kAlongColumns, int kRowTaps, int kColumnTaps, class X, class Y, class Index, class Weight,
          class Size>
void resize(i64 i, const X* x, Y* y, ResizeAxis<Index, Weight, Size> rows, ResizeAxis<Index, Weight, Size> columns,
            Size inner, i64 pitch, const Y* outside_value) {
  constexpr int kColumns = kAlongColumns ? kWidth : 1;
  constexpr int kRun = kWidth / kColumns;
  auto outer = static_cast<Index>(i * kWidth);
  const Index offset = kAlongColumns ? 0 : split_off(outer, inner);
  y += kAlongColumns ? outer : outer * pitch + offset;
  const Index column = split_off(outer, columns.output);
  const Index row = split_off(outer, rows.output);
  const Index step = kAlongColumns ? 1 : static_cast<Index>(inner);

  Vector<Conditional<present<Weight>, Weight, X>, kWidth> sums{};
  bool outside[kColumns]{};
#pragma unroll
  for (Index row_tap = 0; row_tap < (kRowTaps > 0 ? kRowTaps : rows.taps); ++row_tap) {
    const Index row_entry = row_tap * static_cast<Index>(rows.output) + row;
    const Index source_row = rows.sources[row_entry];
    const Index line =
        (outer * static_cast<Index>(rows.input) + larger<Index>(source_row, 0)) * static_cast<Index>(columns.input);
#pragma unroll
    for (Index tap = 0; tap < (kColumnTaps > 0 ? kColumnTaps : columns.taps); ++tap) {
      const Index entry = tap * static_cast<Index>(columns.output) + column;
      const Vector<Index, kColumns> sources = load_vector<kColumns>(columns.sources + entry);
      Vector<Weight, kColumns> weights;
      if constexpr (present<Weight>) weights = load_vector<kColumns>(columns.weights + entry);
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        if (row_tap == 0 && tap == 0) outside[c] = source_row < 0 || sources[c] < 0;
        const Vector<X, kRun> values = load_vector<kRun>(x + ((line + larger<Index>(sources[c], 0)) * step + offset));
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
          if constexpr (present<Weight>)
            sums[c * kRun + k] += rows.weights[row_entry] * weights[c] * convert<Weight>(values[k]);
          else
            sums[c * kRun + k] = values[k];
        }
      }
    }
  }

  Vector<Y, kWidth> results;
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    if constexpr (present<Weight>)
      results[k] = interpolated<Y>(sums[k]);
    else
      results[k] = convert<Y>(sums[k]);
    if (outside[k / kRun]) results[k] = *outside_value;
  }
  store_vector(y, results);
}

}  // namespace ortx::device
