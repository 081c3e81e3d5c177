// Which nodes hand the moments of their rows to which. See matrix/row_moments.cuh.
#pragma once

#include "engine/graph/graph.h"

namespace ortx::cuda {

struct MomentSources {
  ValueIds of_node;  // What a node's folded norm reads, before any reshapes, or kNoValue.
  ValueIds wanted;   // Those, and what the last norm of such a stack reads, so that all its layers share their kernels.
};

MomentSources find_moment_sources(const Graph& graph);

}  // namespace ortx::cuda
