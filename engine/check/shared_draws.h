// A device and the reference draw different random numbers, so the reference is given the device's.
#pragma once

#include "engine/graph/graph.h"

namespace ortx {

struct SharedDraws {
  Graph drawing;    // The graph, with the results of its random nodes as further outputs.
  Graph following;  // The graph without those nodes, taking their results as further inputs.
  Origins nodes;    // The random nodes, which therefore go unchecked. A node with a random subgraph counts as one.
};

SharedDraws share_draws(const Graph& graph);

}  // namespace ortx
