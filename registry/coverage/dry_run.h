// Runs a graph on shapes alone, to find the nodes whose operators refuse them.
#pragma once

#include "engine/graph/graph.h"

namespace ortx::coverage {

// A node that was reached with known shapes.
struct Attempt {
  const Graph& graph;
  const Node& node;
  Inputs operands;      // Empty for control flow and containers.
  std::string error;    // Empty if it would run.
  bool made_up_values;  // Its shape rule reads values that only a real run has, so `stand_in` took their place.
};

// An input that is none has an unknown shape, and what depends on it, on an unknown operator or on a refused node is
// not reached. Both branches of an undecided If are. `stand_in` is also taken for each size that depends on data.
void dry_run(const Graph& graph, Values inputs, int64_t stand_in, const std::function<void(const Attempt&)>& observe);

}  // namespace ortx::coverage
