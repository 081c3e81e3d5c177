#include "engine/graph/extract.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace ortx {

Extract extract(const Graph& source, std::vector<Node> nodes, const ValueIds& outputs) {
  std::unordered_set<ValueId> needed(outputs.begin(), outputs.end());
  std::vector<Node*> kept;
  for (size_t i = nodes.size(); i-- > 0;) {
    if (std::ranges::none_of(nodes[i].outputs, [&](ValueId id) { return id != kNoValue && needed.contains(id); }))
      continue;
    needed.insert(nodes[i].inputs.begin(), nodes[i].inputs.end());
    kept.push_back(&nodes[i]);
  }
  std::ranges::reverse(kept);

  Extract result;
  std::unordered_map<ValueId, ValueId> ours;
  const auto translate = [&](ValueIds& ids, bool made_here) {
    for (ValueId& id : ids) {
      if (id == kNoValue) continue;
      const auto [entry, is_new] = ours.try_emplace(id, static_cast<ValueId>(result.graph.values.size()));
      if (is_new) result.graph.values.push_back(source.values[id]);
      if (is_new && !made_here && !source.is_constant(id)) {
        result.inputs.push_back(id);
        result.graph.inputs.push_back(entry->second);
      }
      id = entry->second;
    }
  };
  for (Node* node : kept) {
    translate(node->inputs, false);
    translate(node->outputs, true);
    result.graph.nodes.push_back(std::move(*node));
  }
  result.graph.outputs = outputs;
  translate(result.graph.outputs, false);
  return result;
}

}  // namespace ortx
