// In a densely connected network, each Concat lists all that the one before it did, and one more. As Concat(that one's
// result, the new part), every part belongs to one Concat alone, and so can be written in place.
#include <algorithm>
#include <unordered_map>

#include "registry/ops/onnx/movement.h"
#include "registry/rewrites/passes.h"

namespace ortx {

void nest_concats(Graph& graph, const Pass& /*pass*/) {
  struct Earlier {
    ValueIds parts;
    ValueId result;
    int64_t axis;
  };
  std::unordered_map<ValueId, Earlier> latest;  // By their first part.
  const std::vector<Variability> variability = find_variability(graph).values;

  for (Node& node : graph.nodes) {
    const auto* concat = node.op->as<Concat>();
    if (!concat || node.inputs.size() < 2 || variability[node.inputs[0]] != Variability::per_run) continue;
    Earlier own{node.inputs, node.outputs[0], normalize_axis(concat->axis, rank_of(graph.shape(node.outputs[0])))};
    if (const auto found = latest.find(own.parts[0]); found != latest.end()) {
      const auto& [parts, result, axis] = found->second;
      if (axis == own.axis && parts.size() < own.parts.size() &&
          std::equal(parts.begin(), parts.end(), own.parts.begin())) {
        node.inputs.erase(node.inputs.begin() + 1, node.inputs.begin() + std::ssize(parts));
        node.inputs[0] = result;
        node.derived = true;
      }
    }
    const ValueId first = own.parts[0];
    latest.insert_or_assign(first, std::move(own));
  }
}

}  // namespace ortx
