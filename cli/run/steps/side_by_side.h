// The reference on many sets of inputs at once, a node at a time.
//
// Decoding one token reads every weight to do very little with it. Here, what depends only on weights is computed once,
// the rows of all the runs meet a weight in one product, and any other node runs for each of them on a core of its own.
#pragma once

#include <set>

#include "engine/graph/graph.h"

namespace ortx::cli {

// What run_reference gives for each. `entered` gains the subgraphs that any of them ran.
std::vector<Values> run_side_by_side(const Graph& graph, const std::vector<Values>& inputs,
                                     std::set<const Graph*>& entered);

}  // namespace ortx::cli
