#pragma once

#include <deque>
#include <functional>
#include <map>

#include "engine/graph/variability.h"
#include "registry/op.h"
#include "registry/rewrites/rewrites.h"

namespace ortx {

// The pass that is running.
struct Pass {
  std::string_view name;
  const AskKernels& ask_kernels;
  const PlanOptions& options;
  bool folds_norms;

  void report(const Origins& nodes, std::string_view why) const {
    if (options.observer) options.observer->declined(name, nodes, why);
  }
};

// Rebuilds a graph node by node. A rule looks back from a node at what has been rebuilt so far, and may answer with
// another value for its output. Whatever it matched stays until nothing uses it, so a rule need not count uses.
// Every node is simplified as it is added, and duplicates merge.
class Editor {
 public:
  using Rule = std::function<std::optional<ValueId>(Editor&, const Node&)>;
  static void apply(Graph& graph, const Pass& pass, const Rule& rule);

  const Graph& graph() const { return graph_; }
  Shape shape(ValueId id) const { return graph_.shape(id); }
  DType type(ValueId id) const { return graph_.type(id).element; }
  bool depends_only_on_constants(ValueId id) const;  // Sizes count as constants.
  std::optional<double> scalar(ValueId id) const;    // If it is a constant of one element.
  ValueId current(ValueId original) const;           // What stands for a value of the original graph now.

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
  // For a pattern that nearly matched: `explain` gives the reason, beside the nodes matched so far.
  std::nullopt_t decline(std::string_view why) const {
    pass_.report(origins_, why);
    return std::nullopt;
  }

  ValueId constant(const Tensor& tensor);
  ValueId add(const OpPtr& op, ValueIds inputs) { return add(op, std::move(inputs), 1)[0]; }
  ValueIds add(const OpPtr& op, ValueIds inputs, size_t output_count);
  ValueId add(std::string_view op, ValueIds inputs, std::vector<Attribute> attributes = {});
  // For a node that will join the producer of its first input, and so should name that one's origins instead.
  ValueId add_to_producer(const OpPtr& op, ValueIds inputs);
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Ints& order);
  ValueId slice(ValueId x, int64_t axis, Size start, Size end, int64_t step = 1);

 private:
  Editor(Graph& graph, const Pass& pass) : graph_(graph), pass_(pass) {}
  ValueId first_like(const Tensor& tensor, ValueId id);
  ValueIds emit(Node node);

  Graph& graph_;
  const Pass& pass_;
  std::map<std::tuple<DType, Ints, std::vector<Size::Identity>, std::string>, ValueId> small_constants_;
  std::deque<Node> nodes_;
  std::vector<const Node*> producers_;
  std::vector<Variability> variability_;
  ValueIds replacements_;
  std::multimap<ValueIds, const Node*> by_inputs_;
  Origins origins_;
};

// A cheaper or more canonical form of the node, if there is one.
std::optional<ValueId> simplify(Editor& editor, const Node& node);

}  // namespace ortx
