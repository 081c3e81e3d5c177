#include "engine/graph/builder.h"

#include <set>

namespace ortx {

ValueId GraphBuilder::add_input(std::string name, Type type) {
  return graph_.inputs.emplace_back(add_value(std::move(name), type));
}

ValueId GraphBuilder::add_constant(std::string name, Tensor tensor) {
  const DType type = tensor.type();
  return graph_.add_value(type, std::move(tensor), std::move(name));
}

void GraphBuilder::add_output(ValueId id, Type declared) {
  if (graph_.type(id).element == DType::undefined) graph_.values[id].type = declared;
  graph_.outputs.push_back(id);
}

ValueId GraphBuilder::capture(const GraphBuilder& owner, ValueId id) {
  if (&owner == this || id == kNoValue) return id;
  ensure(outer_ != nullptr, "a captured value belongs to no enclosing graph");
  const ValueId outer_id = outer_->capture(owner, id);
  const auto [entry, is_new] = captured_.try_emplace(outer_id, static_cast<ValueId>(graph_.values.size()));
  if (is_new) graph_.values.push_back(outer_->graph_.values[outer_id]);
  return entry->second;
}

void GraphBuilder::attach_subgraphs(Node& node, std::span<GraphBuilder> subgraphs) const {
  std::set<ValueId> captures;
  for (const GraphBuilder& subgraph : subgraphs)
    for (const auto& [outer_id, inner_id] : subgraph.captured_)
      if (!graph_.is_constant(outer_id)) captures.insert(outer_id);
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  node.captures = captures.size();
  for (GraphBuilder& subgraph : subgraphs) {
    for (const ValueId id : captures) subgraph.graph_.inputs.push_back(subgraph.capture(*this, id));
    node.subgraphs.push_back(std::make_shared<const Graph>(subgraph.finish()));
  }
}

}  // namespace ortx
