// Folding nodes whose inputs follow from sizes: Shape, and all that exporters build on it.
#pragma once

#include "engine/graph/graph.h"

namespace ortx {

// Whether a tensor of this type and shape can be a traced one.
bool can_be_traced(const Tensor& tensor);

// The node's outputs by the operator's own rule, which keeps their arithmetic in the trace. Empty if there is none.
// Every input has values.
std::optional<Tensors> trace_node(const Graph& graph, const Node& node);

// The `wanted` results of some nodes, which the reference will compute again for each request. They depend only on
// constants and on traced tensors, and each can be traced.
Tensors trace_with_reference(const Graph& graph, std::vector<Node> nodes, const ValueIds& wanted);

}  // namespace ortx
