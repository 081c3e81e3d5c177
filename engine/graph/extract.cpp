#include "engine/graph/extract.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace ortx {

namespace {

// Keeps, as a declaration, which axes are fixed and which are equal.
void forget_trace(ValueInfo& value) {
  if (!value.known || value.is_constant()) return;
  for (const Size size : value.known->shape())
    value.declared_axes.push_back(
        size.is_fixed() ? Dimension{size} : Dimension{.name = fmt::format("size{}", size.resolved().identity().node)});
  value.holds_sizes = value.known->is_traced();
  value.known.reset();
}

}  // namespace

Extract extract(const Graph& source, std::vector<Node> nodes, const ValueIds& outputs, TracedValues traced) {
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
      if (is_new && !made_here && !(traced == TracedValues::kept ? source.has_values(id) : source.is_constant(id))) {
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
  if (traced == TracedValues::passed) std::ranges::for_each(result.graph.values, forget_trace);
  return result;
}

}  // namespace ortx
