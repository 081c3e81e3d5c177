#include "engine/graph/host_values.h"

#include <algorithm>

namespace ortx {

bool is_random(const Node& node) {
  return (node.op && node.op->traits().random) || std::ranges::any_of(node.subgraphs, [](const auto& subgraph) {
           return std::ranges::any_of(subgraph->nodes, is_random);
         });
}

bool is_host_node(const Node& node, const std::vector<bool>& host) {
  if (!node.op || is_random(node)) return false;
  // A control operator's results may be containers, and a loop may never end.
  if (node.op->traits().is_control && !node.op->traits().is_view) return false;
  return node.op->traits().reads_only_shapes ||
         std::ranges::all_of(node.inputs, [&](ValueId id) { return id == kNoValue || host[id]; });
}

}  // namespace ortx
