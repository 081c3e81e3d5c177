// A fused kernel keeps in float32 what a 16-bit graph rounds between its nodes, so it may be the more exact of the two.
#pragma once

#include "engine/graph/graph.h"

namespace ortx::cli {

// The reference for one step of a plan, with no rounding to 16 bits inside it.
Tensors run_step_in_float32(const Operator& op, const Inputs& inputs, const Types& output_types);

// Says at which node the graph as written first parts from its form in float32.
std::string explain_parting(const Graph& graph, const Values& inputs);

}  // namespace ortx::cli
