#include "cli/inputs/uses.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

// The first uses tell all there is to tell, and the bound keeps the search linear in the size of the model.
constexpr size_t kMostSteps = 256;

bool keeps_axes(const Use& use) { return use.position == 0 && is_one_of(use.op(), {"Cast", "CastLike", "Identity"}); }

bool passes_values(const Use& use) {
  if (use.op() == "Concat" || (use.op() == "Where" && use.position > 0)) return true;
  return use.position == 0 && is_one_of(use.op(), {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand",
                                                   "Tile", "Slice", "Split", "Gather", "Pad"});
}

// A graph's edges from both ends.
struct Edges {
  std::vector<std::vector<std::pair<const Node*, size_t>>> readers;
  std::vector<std::optional<Tensor>> weights;

  explicit Edges(const Graph& graph) : readers(graph.values.size()) {
    for (const ValueInfo& value : graph.values) weights.push_back(value.is_constant() ? value.known : std::nullopt);
    for (const Node& node : graph.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i)
        if (node.inputs[i] != kNoValue) readers[node.inputs[i]].emplace_back(&node, i);
      if (is_one_of(node.origins.front()->op, {"Cast", "Identity", "DequantizeLinear"}) && node.op &&
          node.inputs.front() != kNoValue && node.outputs.front() != kNoValue)
        weights[node.outputs.front()] = weights[node.inputs.front()];
    }
  }
};

class Tracer {
 public:
  Uses trace(const Graph& graph, ValueId input) {
    uses_.clear();
    seen_.clear();
    follow(graph, input, true);
    return uses_;
  }

 private:
  Edges& edges_of(const Graph& graph) { return edges_.try_emplace(&graph, graph).first->second; }

  void follow(const Graph& graph, ValueId id, bool same_axes) {
    if (id == kNoValue || !seen_.emplace(&graph, id).second) return;
    for (const auto& [node, position] : edges_of(graph).readers[id]) {
      if (seen_.size() + uses_.size() > kMostSteps) return;
      if (position >= node->own_inputs()) {
        enter_subgraphs(graph, *node, position, same_axes);
        continue;
      }
      const Use use{node, position, same_axes, weights_of(graph, *node)};
      uses_.push_back(use);
      if (keeps_axes(use) || passes_values(use))
        for (const ValueId output : node->outputs) follow(graph, output, same_axes && keeps_axes(use));
    }
  }

  void enter_subgraphs(const Graph& graph, const Node& node, size_t position, bool same_axes) {
    for (const auto& subgraph : node.subgraphs) {
      const auto inner = [&](size_t i) { return subgraph->inputs[subgraph->inputs.size() - (node.inputs.size() - i)]; };
      const bool is_new = !edges_.contains(subgraph.get());
      for (size_t i = node.own_inputs(); is_new && i < node.inputs.size(); ++i)
        if (const auto& weight = edges_of(graph).weights[node.inputs[i]]; weight && inner(i) != kNoValue)
          edges_of(*subgraph).weights[inner(i)] = weight;
      follow(*subgraph, inner(position), same_axes);
    }
  }

  Tensors weights_of(const Graph& graph, const Node& node) {
    Tensors weights;
    for (const ValueId id : std::span(node.inputs).first(std::min(node.own_inputs(), kMostSteps)))
      weights.push_back(id == kNoValue ? Tensor{} : edges_of(graph).weights[id].value_or(Tensor{}));
    return weights;
  }

  std::unordered_map<const Graph*, Edges> edges_;
  std::set<std::pair<const Graph*, ValueId>> seen_;
  Uses uses_;
};

}  // namespace

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

int64_t integer_attribute(const Node& node, std::string_view name, int64_t fallback) {
  for (const Attribute& attribute : node.origins.front()->attributes)
    if (const auto* value = std::get_if<int64_t>(&attribute.value); value != nullptr && attribute.name == name)
      return *value;
  return fallback;
}

std::vector<Uses> find_uses(const Model& model) {
  Tracer tracer;
  std::vector<Uses> uses;
  uses.reserve(model.inputs.size());
  for (const ValueId input : model.graph->inputs) uses.push_back(tracer.trace(*model.graph, input));
  return uses;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  const auto is_lower = [&](size_t i) { return i < name.size() && name[i] >= 'a' && name[i] <= 'z'; };
  const auto is_upper = [&](size_t i) { return i < name.size() && name[i] >= 'A' && name[i] <= 'Z'; };
  for (size_t begin = 0, end = 0; begin < name.size(); begin = std::max(end, begin + 1)) {
    for (end = begin; is_upper(end);) ++end;
    while (is_lower(end)) ++end;
    if (is_one_of(lowercase(name.substr(begin, end - begin)), words)) return true;
  }
  return false;
}

}  // namespace ortx::cli
