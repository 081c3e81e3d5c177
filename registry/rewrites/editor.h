#pragma once

#include <deque>
#include <functional>
#include <map>

#include "registry/op.h"

namespace ortx {

// Rebuilds a graph node by node. A rule looks back from a node at what has been rebuilt so far, and may answer with
// another value for its output. Whatever it matched stays until nothing uses it, so a rule need not count uses.
// Every node is simplified as it is added, and duplicates merge.
class Editor {
 public:
  using Rule = std::function<std::optional<ValueId>(Editor&, const Node&)>;
  static void apply(Graph& graph, const Rule& rule);

  const Graph& graph() const { return graph_; }
  Shape shape(ValueId id) const { return graph_.shape(id); }
  DType type(ValueId id) const { return graph_.type(id).element; }
  bool depends_only_on_constants(ValueId id) const;
  std::optional<double> scalar(ValueId id) const;  // If it is a constant of one element.
  ValueId current(ValueId original) const;         // What stands for a value of the original graph now.

  // Looks without matching.
  const Node* producer(ValueId id) const;
  // The producer, if it is such an operator. Nodes that the rule adds will name its origins too.
  template <class Op>
  const Node* match(ValueId id) {
    const Node* node = producer(id);
    return node && node->op->as<Op>() ? matched(node) : nullptr;
  }
  const Node* match(ValueId id, std::string_view pointwise_function);
  const Node* matched(const Node* node);

  ValueId constant(const Tensor& tensor) { return graph_.add_tensor(tensor); }
  ValueId add(const OpPtr& op, ValueIds inputs);
  ValueId add(std::string_view op, ValueIds inputs, std::vector<Attribute> attributes = {});
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Ints& order);
  ValueId slice(ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);

 private:
  explicit Editor(Graph& graph) : graph_(graph) {}
  void merge_small_constants();
  ValueIds emit(Node node);

  Graph& graph_;
  std::deque<Node> nodes_;
  std::vector<const Node*> producers_;
  std::vector<bool> derived_constants_;
  ValueIds replacements_;
  std::multimap<ValueIds, const Node*> by_inputs_;
  Origins origins_;
};

// A cheaper or more canonical form of the node, if there is one.
std::optional<ValueId> simplify(Editor& editor, const Node& node);

// For each node, whether it depends on nothing but constants.
std::vector<bool> find_constant_nodes(const Graph& graph);

}  // namespace ortx
