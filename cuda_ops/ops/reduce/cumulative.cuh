// A long row is cut into chunks: their totals are scanned first, and each chunk then starts from the total before it.
// Rows lie along the middle axis. Running values are double or u64.
#pragma once

#include "cuda_ops/ops/helpers/bisect.cuh"

namespace ortx::device {

template <class T>
using Running = Conditional<is_float<T>, double, u64>;

enum ScanOperation : u8 { kScanSum, kScanProduct, kScanLogSumExp };

template <int kOperation, class T>
Running<T> scan_identity() {
  if constexpr (kOperation == kScanLogSumExp)
    return -infinity();
  else
    return kOperation == kScanProduct ? 1 : 0;
}

template <int kOperation, class T>
Running<T> advance(Running<T> running, T element) {
  const Running<T> x = convert<Running<T>>(element);
  if constexpr (kOperation == kScanLogSumExp)  // Equal infinities have no gap.
    return fmax(running, x) + log1p(running == x ? 1.0 : exp(-fabs(running - x)));
  else
    return kOperation == kScanProduct ? running * x : running + x;
}

template <int kOperation, class T>
void total_chunks(i64 i, Strided<T, 3> x, i64 chunk, Strided<Running<T>, 3> totals) {
  const Dims<3> at = unravel(i, totals.shape);
  Running<T> running = scan_identity<kOperation, T>();
  for (i64 k = at[1] * chunk, end = smaller(k + chunk, x.shape[1]); k < end; ++k)
    running = advance<kOperation>(running, x(at[0], k, at[2]));
  totals[at] = running;
}

// x and y may be the same array.
template <int kOperation, class T, class Start, class Y>
void scan_chunks(i64 i, Strided<T, 3> x, i64 chunk, bool exclusive, const Start* starts, Strided<Y, 3> y) {
  const Dims<3> at = unravel(i, Dims<3>{{x.shape[0], ceil_div(x.shape[1], chunk), x.shape[2]}});
  Running<T> running = scan_identity<kOperation, T>();
  if constexpr (present<Start>) running = starts[i];
  for (i64 k = at[1] * chunk, end = smaller(k + chunk, x.shape[1]); k < end; ++k) {
    const Running<T> next = advance<kOperation>(running, x(at[0], k, at[2]));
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
