// A long row is cut into chunks: their totals are scanned first, and each chunk then starts from the total before it.
// Rows lie along the middle axis. Running values are double or u64.
#pragma once

#include "cuda_ops/ops/helpers/bisect.cuh"

namespace ortx::device {

template <class T>
using Running = Conditional<is_float<T>, double, u64>;

template <class T>
Running<T> advance(Running<T> running, T x, bool multiplies) {
  return multiplies ? running * convert<Running<T>>(x) : running + convert<Running<T>>(x);
}

template <class T>
void total_chunks(i64 i, Strided<T, 3> x, i64 chunk, bool multiplies, Strided<Running<T>, 3> totals) {
  const Dims<3> at = unravel(i, totals.shape);
  Running<T> running = multiplies ? 1 : 0;
  for (i64 k = at[1] * chunk, end = smaller(k + chunk, x.shape[1]); k < end; ++k)
    running = advance(running, x(at[0], k, at[2]), multiplies);
  totals[at] = running;
}

// x and y may be the same array.
template <class T, class Start, class Y>
void scan_chunks(i64 i, Strided<T, 3> x, i64 chunk, bool multiplies, bool exclusive, const Start* starts,
                 Strided<Y, 3> y) {
  const Dims<3> at = unravel(i, Dims<3>{{x.shape[0], ceil_div(x.shape[1], chunk), x.shape[2]}});
  Running<T> running = multiplies ? 1 : 0;
  if constexpr (present<Start>) running = starts[i];
  for (i64 k = at[1] * chunk, end = smaller(k + chunk, x.shape[1]); k < end; ++k) {
    const Running<T> next = advance(running, x(at[0], k, at[2]), multiplies);
    y(at[0], k, at[2]) = convert<Y>(exclusive ? running : next);
    running = next;
  }
}

template <class T>
void mark_non_zero(i64 i, const T* x, bool* marks) {
  if constexpr (is_same<T, c64> || is_same<T, c128>)
    marks[i] = x[i].parts[0] != 0 || x[i].parts[1] != 0;
  else
    marks[i] = convert<bool>(x[i]);
}

template <int Rank>
void locate_non_zero(i64 i, const i64* counts, Dims<Rank> shape, i64 total, i64* y) {
  const Dims<Rank> at = unravel(first_where(shape.product(), [&](i64 k) { return counts[k] > i; }), shape);
  for (int axis = 0; axis < Rank; ++axis) y[axis * total + i] = at[axis];
}

}  // namespace ortx::device
