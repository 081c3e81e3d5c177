// Host code that the kernels of row-wise and windowed operators share.
#pragma once

#include "cuda_ops/launcher.h"

namespace ortx::cuda {

// How a row that stays in registers is spread over threads; see row_tile.cuh.
struct RowTile {
  int64_t width;    // Elements in a vector.
  int64_t lanes;    // Threads on a row.
  int64_t vectors;  // For each thread.

  static RowTile plan(Size length, int64_t width);
  Verdict fits() const;
  Grid grid(Size rows) const;
  std::string device_type(DType element) const;
};

// Arrays that broadcast to the first, with their axes in `order`, and merged as far as they all allow. At least one
// axis remains. Omitted arrays stay omitted.
std::vector<Array> with_merged_axes(std::vector<Array> arrays, const Ints& order);

// The array, with its axes in `order`, as aligned rows of `length` that may have gaps between them. A slice of an
// image's channels is such. It is omitted if the array lies in any other way.
Array as_spaced_rows(const Array& array, const Ints& order, Size length);
// Output 0 in that form, so that it may be written straight into a Concat's.
Array output_in_spaced_rows(const Ints& order, Size length, Launcher& gpu);

// A size for `split_off`: a Divisor if every index fits in 31 bits, and else an i64.
inline Argument size_divisor(Size size, bool small_indices) { return small_indices ? divisor(size) : Argument(size); }

// The powers of two around a positive size. They tie the plan to that doubling alone.
int64_t power_of_two_below(Size x);
int64_t power_of_two_above(Size x);

}  // namespace ortx::cuda
