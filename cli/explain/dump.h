#pragma once

#include "engine/graph/graph.h"

namespace ortx::cli {

// A line for each input and node of a segment, and one for its outputs. Call it under the segment's trace.
Strings dump_graph(const Graph& segment);

}  // namespace ortx::cli
