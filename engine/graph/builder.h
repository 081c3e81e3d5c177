// Builds a Graph from nodes that arrive in an order in which they can run, whatever file or runtime they come from.
#pragma once

#include <unordered_map>

#include "engine/graph/graph.h"

namespace ortx {

class GraphBuilder {
 public:
  // A subgraph's builder is given that of the graph around it, which must outlive it.
  explicit GraphBuilder(GraphBuilder* outer = nullptr) : outer_(outer) {}

  const Graph& graph() const { return graph_; }

  ValueId add_input(std::string name, Type type);
  void declare_axes(size_t input, std::vector<Dimension> axes) {
    graph_.values[graph_.inputs[input]].declared_axes = std::move(axes);
  }
  ValueId add_constant(std::string name, Tensor tensor);
  ValueId add_value(std::string name, Type type) { return graph_.add_value(type, std::nullopt, std::move(name)); }
  void add_node(Node node) { graph_.nodes.push_back(std::move(node)); }
  // `declared` stands in for a type that an unknown operator hides.
  void add_output(ValueId id, Type declared = {});
  void rename(ValueId id, std::string name) { graph_.values[id].name = std::move(name); }

  // This graph's name for a value of `owner`, which is this builder or one around it. A constant stays a constant.
  ValueId capture(const GraphBuilder& owner, ValueId id);

  // Finishes the subgraphs of a node of this graph, and gives the node and each of them all their captures.
  void attach_subgraphs(Node& node, std::span<GraphBuilder> subgraphs) const;

  Graph finish() { return std::move(graph_); }

 private:
  Graph graph_;
  GraphBuilder* outer_;
  std::unordered_map<ValueId, ValueId> captured_;  // From the outer graph's values to ours.
};

}  // namespace ortx
