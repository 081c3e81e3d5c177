// ONNX Runtime's optimiser casts a model's int64 ids and mask to int32 for EmbedLayerNormalization. Its kernel can
// narrow them as it reads, which saves a launch for each.
#include "registry/ops/microsoft/embedding.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/passes.h"

namespace ortx {

void read_wide_ids(Graph& graph, const Pass&) {
  std::unordered_map<ValueId, const Node*> narrowings;
  for (Node& node : graph.nodes) {
    const auto* pointwise = node.op->as<Pointwise>();
    if (pointwise && pointwise->function == "Cast" && pointwise->to == DType::i32 &&
        graph.type(node.inputs[0]) == DType::i64)
      narrowings[node.outputs[0]] = &node;
    if (!node.op->as<EmbedLayerNormalization>()) continue;

    for (ValueId& id : node.inputs) {
      const auto cast = narrowings.find(id);
      if (cast == narrowings.end()) continue;
      id = cast->second->inputs[0];
      for (const auto& origin : cast->second->origins)
        if (std::ranges::count(node.origins, origin) == 0) node.origins.push_back(origin);
    }
  }
  if (!narrowings.empty()) remove_dead_nodes(graph);
}

}  // namespace ortx
