// The CPU reference: each node of the graph as written, one after another.
#pragma once

#include <functional>

#include "engine/graph/graph.h"

namespace ortx {

// Sees a node, of the graph or of a subgraph, with its inputs and outputs. A node comes after those inside it.
using NodeObserver = std::function<void(const Graph&, const Node&, const Values& inputs, const Values& outputs)>;

Values run_reference(const Graph& graph, Values inputs, const NodeObserver& observe = nullptr);

// One node, whose `inputs` include its captures. The result has one value for each of the node's outputs.
Values run_reference(const Graph& graph, const Node& node, const Values& inputs, const NodeObserver& observe = nullptr);

// One operator that is not a control operator.
Tensors run_reference(const Operator& op, const Inputs& inputs, const Types& output_types);

// Runner::stack for host tensors, and the check and shape that every such stack shares.
Tensor stack_on_host(const Tensors& parts);
Shape stacked_shape(const Tensors& parts);

// Throws UnsupportedError, with the reason, if the node has no operator.
void require_operator(const Node& node);

}  // namespace ortx
