#pragma once

#include <functional>

#include "engine/graph/graph.h"

namespace ortx::cuda {

// Equivalent ways to do some work. The first variant is the default.
struct Choice {
  // Tuning settles them in this order, so each kind is timed against the best of those before it.
  enum class Kind : uint8_t { tiles, library_for_kernel, library_for_decomposition };

  Kind kind = Kind::tiles;
  std::string problem;  // Everything that the choice depends on.
  Strings variants;
  Origins origins;
};

// It outlives the plan's first request. A null one always takes the first variant.
using Chooser = std::function<size_t(const Choice&)>;

// `problem` with a value in place of each {}.
std::string with_values(std::string_view problem, const Ints& values);

}  // namespace ortx::cuda
