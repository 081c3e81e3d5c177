#include "engine/graph/variability.h"

#include "engine/graph/host_values.h"

namespace ortx {

Variability variability_of_source(const Graph& graph, ValueId id) {
  return graph.is_constant(id)  ? Variability::constant
         : graph.has_values(id) ? Variability::per_shape
                                : Variability::per_run;
}

Variability variability_of(const Node& node, const std::vector<Variability>& values) {
  Variability result = is_random(node) ? Variability::per_run : Variability::constant;
  for (const ValueId id : node.inputs)
    if (id != kNoValue) result = std::max(result, values[id]);
  return result;
}

Variabilities find_variability(const Graph& graph) {
  Variabilities result;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) result.values.push_back(variability_of_source(graph, id));
  for (const Node& node : graph.nodes) {
    result.nodes.push_back(variability_of(node, result.values));
    for (const ValueId id : node.outputs)
      if (id != kNoValue) result.values[id] = result.nodes.back();
  }
  return result;
}

}  // namespace ortx
