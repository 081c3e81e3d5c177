#pragma once

#include "engine/graph/graph.h"

namespace ortx {

// Whether a node's results are settled while planning: it reads only shapes, or it is not random and all its inputs
// are `host` values. `host` has one entry for each value of the graph, and starts as the constants.
bool is_host_node(const Node& node, const std::vector<bool>& host);

// Whether the node, or any node in its subgraphs, draws random numbers.
bool is_random(const Node& node);

}  // namespace ortx
