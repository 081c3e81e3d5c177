// Bounds on what a running model may ask for. Those on the file itself are in ImportOptions.
#pragma once

#include <cstdint>

namespace ortx {

struct Limits {
  int64_t tensor_bytes = int64_t{64} << 30;  // Of one tensor on the host.
  int64_t loop_iterations = 10'000'000;      // Of one run of one Loop.
};

// One set for the process. Change it only before any model is read.
inline Limits& limits() {
  static Limits instance;
  return instance;
}

}  // namespace ortx
