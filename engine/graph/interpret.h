#pragma once

#include <functional>

#include "engine/graph/graph.h"

namespace ortx {

// Calls `run_node` for each node in turn, with its inputs, and lets go of each value after its last use.
Values interpret(const Graph& graph, Values inputs, const std::function<Values(const Node&, const Values&)>& run_node);

}  // namespace ortx
