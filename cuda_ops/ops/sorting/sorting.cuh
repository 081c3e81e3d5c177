// A merge sort in which every item finds its own place, so that no thread waits for another.
#pragma once

#include "cuda_ops/ops/helpers/bisect.cuh"

namespace ortx::device {

// An unsigned number that orders as x does, so that the sort itself compiles once for all types.
template <class T>
void make_sort_key(i64 i, const T* x, bool descending, u64* keys) {
  constexpr u64 kTop = 1UL << 63;
  u64 key = 0;
  if constexpr (is_float<T>) {
    const double value = widen(x[i]);
    union {
      double real;
      u64 bits;
    } const pun{value == 0 ? 0.0 : value};
    key = value != value ? ~0UL : (pun.bits & kTop) != 0 ? ~pun.bits : pun.bits | kTop;
  } else {
    key = static_cast<u64>(widen(x[i])) ^ (is_same<T, u64> ? 0 : kTop);
  }
  keys[i] = descending ? ~key : key;
}

// Below, at or above zero as item a of the row is less than, equal to or greater than item b.
inline int compare_items(const Strided<u64, 3>& keys, i64 row, i64 a, i64 b) {
  for (i64 k = 0; k < keys.shape[2]; ++k)
    if (keys(row, a, k) != keys(row, b, k)) return keys(row, a, k) < keys(row, b, k) ? -1 : 1;
  return 0;
}

inline bool precedes(const Strided<u64, 3>& keys, i64 row, i64 a, i64 b) {
  const int order = compare_items(keys, row, a, b);
  return order == 0 ? a < b : order < 0;
}

// Sorts each run of `run` items by counting.
inline void sort_short_runs(i64 i, Strided<u64, 3> keys, i64 run, i64* order) {
  const i64 length = keys.shape[1];
  const i64 row = i / length;
  const i64 item = i % length;
  const i64 first = item / run * run;
  i64 place = first;
  for (i64 other = first; other < smaller(first + run, length); ++other) place += precedes(keys, row, other, item);
  order[row * length + place] = item;
}

// Merges neighbouring sorted runs of `run` items. Only the first `kept` of a run are read or written.
inline void merge_runs(i64 i, Strided<u64, 3> keys, i64 run, i64 kept, const i64* from, i64* to) {
  const i64 length = keys.shape[1];
  const i64 live = smaller(run, kept);
  const i64 runs = ceil_div(length, run);
  const i64 row = i / live / runs;
  const i64 own = i / live % runs;
  const i64 offset = i % live;
  if (own * run + offset >= length) return;
  from += row * length;
  const i64 item = from[own * run + offset];
  const i64 other = (own ^ 1) * run;
  const i64 others = clamp<i64>(length - other, 0, live);
  const i64 place = offset + first_where(others, [&](i64 k) { return precedes(keys, row, item, from[other + k]); });
  if (place < kept) to[row * length + own / 2 * 2 * run + place] = item;
}

inline void mark_new_items(i64 i, Strided<u64, 3> keys, i64 kept, const i64* order, bool* is_new) {
  const i64* item = order + i / kept * keys.shape[1] + i % kept;
  is_new[i] = i % kept == 0 || compare_items(keys, i / kept, item[-1], item[0]) != 0;
}

}  // namespace ortx::device
