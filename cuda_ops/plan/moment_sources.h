#pragma once

#include "engine/graph/graph.h"

namespace ortx::cuda {

// For each node, the value whose rows it would like the moments of, or kNoValue. That is what a folded norm reads,
// before any reshapes.
ValueIds find_moment_sources(const Graph& graph);

}  // namespace ortx::cuda
