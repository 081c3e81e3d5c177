// Bounds on what a file may ask for. Each is far above what real models need.
#pragma once

#include <cstdint>

namespace ortx {

struct Limits {
  int64_t nesting = 100;                     // Subgraphs and function calls inside one another.
  int64_t nodes = 1'000'000;                 // In a model, once its functions are expanded.
  int64_t tensor_bytes = int64_t{64} << 30;  // Of one tensor on the host.
  int64_t loop_iterations = 10'000'000;      // Of one run of one Loop.
};

// One set for the process. Change it only before any model is read.
inline Limits& limits() {
  static Limits instance;
  return instance;
}

}  // namespace ortx
