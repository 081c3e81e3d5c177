#include "engine/check/shared_draws.h"

#include "engine/graph/host_values.h"

namespace ortx {

SharedDraws share_draws(const Graph& graph) {
  SharedDraws shared{graph, graph};
  for (const Node& node : graph.nodes) {
    if (!is_random(node)) continue;
    shared.nodes.push_back(node.origins.front());
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      shared.drawing.outputs.push_back(id);
      shared.following.inputs.push_back(id);
    }
  }
  std::erase_if(shared.following.nodes, is_random);
  return shared;
}

}  // namespace ortx
