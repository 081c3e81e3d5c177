#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// In double, where sums and products of float coordinates are exact or nearly so, so that an overlap at the very
// threshold does not depend on which operations the compiler fuses.
struct Box {
  double low[2];
  double high[2];

  Box() = default;
  Box(const float* numbers, bool centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const double a = numbers[axis];
      const double b = numbers[2 + axis];
      low[axis] = centred ? a - 0.5 * b : smaller(a, b);
      high[axis] = centred ? a + 0.5 * b : larger(a, b);
    }
  }
  double area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  float overlap(const Box& other) const {
    const double height = smaller(high[0], other.high[0]) - larger(low[0], other.low[0]);
    const double width = smaller(high[1], other.high[1]) - larger(low[1], other.low[1]);
    if (!(height > 0 && width > 0)) return 0;
    return static_cast<float>(height * width / (area() + other.area() - height * width));
  }
};

template <class Threshold>
void mark_candidates(i64 i, const float* scores, const i64* order, i64 count, const Threshold* threshold,
                     bool* chosen) {
  if constexpr (present<Threshold>)
    chosen[i] = scores[i / count * count + order[i]] > *threshold;
  else
    chosen[i] = true;
}

// Each chosen box of one class clears the flags of the later ones that it overlaps.
inline void suppress_in_thread(i64 row, const float* boxes, bool centred, Strided<i64, 3> orders, const i64* limit,
                               const float* threshold, bool* chosen) {
  const i64 count = orders.shape[2];
  const i64* order = orders.data + row * count;
  boxes += row / orders.shape[1] * count * 4;
  chosen += row * count;
  i64 place = 0;
  for (i64 taken = 0; place < count && taken < *limit; ++place) {
    if (!chosen[place]) continue;
    ++taken;
    const Box best(boxes + 4 * order[place], centred);
    for (i64 later = place + 1; later < count; ++later)
      if (chosen[later] && best.overlap(Box(boxes + 4 * order[later], centred)) > *threshold) chosen[later] = false;
  }
  for (; place < count; ++place) chosen[place] = false;
}

}  // namespace ortx::device
