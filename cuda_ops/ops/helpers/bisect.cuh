#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// The first i in [0, count) for which `holds(i)`, or else count. It must hold for every later i too.
template <class Predicate>
i64 first_where(i64 count, const Predicate& holds) {
  i64 low = 0;
  while (low < count) {
    const i64 middle = low + (count - low) / 2;
    if (holds(middle))
      count = middle;
    else
      low = middle + 1;
  }
  return low;
}

}  // namespace ortx::device
