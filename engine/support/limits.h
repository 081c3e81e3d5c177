// Bounds on what a running model may ask for. Those on the file itself are in ImportOptions.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "engine/support/error.h"

namespace ortx {

struct Limits {
  // Of one tensor on the host. More than the machine has would end in the kernel killing the process.
  int64_t tensor_bytes = std::min<int64_t>(int64_t{64} << 30, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  int64_t loop_iterations = 10'000'000;  // Of one run of one Loop.
};

// One set for the process. Change it only before any model is read.
inline Limits& limits() {
  static Limits instance;
  return instance;
}

// Call before allocating host memory of a size that a model chose. `what()` names it.
template <class What>
void check_allocation(int64_t bytes, const What& what) {
  if (bytes > limits().tensor_bytes)
    throw ModelError("{} is too large: it takes {} bytes, and the limit is {} (--max-tensor-size)", what(), bytes,
                     limits().tensor_bytes);
}

}  // namespace ortx
