// ONNX Runtime's graphs as ortx's.
#pragma once

#include "engine/graph/graph.h"
#include "plugin/replaced_weights.h"

namespace ortx::plugin {

using ValueInfos = std::vector<const OrtValueInfo*>;  // An omitted operand is null.

ValueInfos inputs_of(const OrtNode* node);  // With the outer values that its subgraphs use.
ValueInfos outputs_of(const OrtNode* node);
std::string name_of(const OrtValueInfo* value);
Type type_of(const OrtValueInfo* value);  // Type{} if ONNX Runtime does not know it, or ortx has no such type.

// Whether the node, with all that is inside it, has CUDA kernels: the question that `ortx coverage` asks.
Verdict covers(const OrtNode* node, ReplacedWeights& replaced);

// The nodes of `graph`, with the inputs and outputs of the node that ONNX Runtime fused them into. Weights are copied.
Graph import_graph(const OrtGraph* graph, const OrtNode* fused);

}  // namespace ortx::plugin
