#pragma once

#include "registry/coverage/assessment.h"

namespace ortx::coverage {

struct Cost {
  int64_t islands = 0;
  std::vector<Copies> copies;  // For each node.
};

// What the nodes of one graph that fall back add to a run. A model's own inputs and outputs start and end on the CPU,
// so they cost nothing; those of a subgraph lie on the GPU. `shaped` has the graph's values, with shapes where known.
Cost cost_of(const Graph& graph, const std::vector<Decision>& decisions, const Graph& shaped, bool is_subgraph);

}  // namespace ortx::coverage
