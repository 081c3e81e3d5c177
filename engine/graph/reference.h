// The CPU reference: each node of the graph as written, one after another.
#pragma once

#include "engine/graph/graph.h"

namespace ortx {

Values run_reference(const Graph& graph, Values inputs);

// One node, whose `inputs` include its captures. The result has one value for each of the node's outputs.
Values run_reference(const Graph& graph, const Node& node, const Values& inputs);

// One operator that is not a control operator.
Tensors run_reference(const Operator& op, const Inputs& inputs, const Types& output_types);

// Runner::stack for host tensors, and the check and shape that every such stack shares.
Tensor stack_on_host(const Tensors& parts);
Shape stacked_shape(const Tensors& parts);

// Throws UnsupportedError, with the reason, if the node has no operator.
void require_operator(const Node& node);

}  // namespace ortx
