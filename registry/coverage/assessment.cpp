#include "registry/coverage/assessment.h"

#include <algorithm>
#include <unordered_map>

#include "registry/coverage/cost.h"
#include "registry/coverage/shapes.h"

namespace ortx::coverage {
namespace {

std::vector<Facts> initial_facts(const Graph& graph) {
  std::vector<Facts> facts;
  for (const ValueInfo& value : graph.values)
    facts.push_back(
        {value.type, value.is_constant(), value.is_constant() ? std::optional(value.known->size()) : std::nullopt});
  return facts;
}

// Runtimes fold other nodes on constants themselves, but keep DequantizeLinear for their quantised kernels.
std::string constant_result(const Graph& graph, const Node& node, const std::vector<Facts>& facts) {
  constexpr int64_t kLargestFolded = 1 << 20;  // Elements: any bias, but not the weights that make a model small.
  const Origin& origin = *node.origins.front();
  const auto is_small_constant = [&](ValueId id) {
    return id == kNoValue || facts[id].constant_size.value_or(kLargestFolded + 1) <= kLargestFolded;
  };
  const bool folds = origin.domain.empty() && origin.op == "DequantizeLinear" && node.op &&
                     std::ranges::all_of(node.inputs, is_small_constant);
  return folds ? graph.values[node.outputs.front()].name : "";
}

class Walk {
 public:
  Walk(const Runtime& runtime, Assessment& result) : runtime_(runtime), result_(result) {}

  // `shaped` has the graph's values, with the shapes of its inputs where they are known and wanted.
  void add_graph(const Graph& graph, std::vector<Facts> facts, std::optional<Graph> shaped, bool is_subgraph) {
    std::vector<Decision> decisions = runtime_.place(graph, facts);
    const bool falls_back = std::ranges::count(decisions, Status::cpu, &Decision::status) > 0;
    const bool has_subgraphs = std::ranges::any_of(graph.nodes, [](const Node& n) { return !n.subgraphs.empty(); });
    if (shaped && (falls_back || has_subgraphs)) propagate_shapes(graph.nodes, *shaped);
    const Cost cost = cost_of(graph, decisions, shaped ? *shaped : graph, is_subgraph);
    result_.islands += cost.islands;
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      Decision& decision = decisions[i];
      note_callers(node.origins.front()->caller, decision.status);
      result_.copies += cost.copies[i];
      result_.nodes.push_back({node.origins.front(), decision.status, decision.cause, std::move(decision.why),
                               std::move(decision.doubt), signature_of(node, facts), cost.copies[i],
                               is_gap(decision.status) ? constant_result(graph, node, facts) : ""});
      for (const auto& subgraph : node.subgraphs) add_subgraph(*subgraph, node, facts, shaped);
    }
  }

 private:
  void add_subgraph(const Graph& graph, const Node& owner, const std::vector<Facts>& outer_facts,
                    const std::optional<Graph>& outer_shapes) {
    std::vector<Facts> facts = initial_facts(graph);
    std::optional<Graph> shaped;
    if (outer_shapes) shaped = Graph{.values = graph.values};
    for (size_t i = 1; i <= owner.captures; ++i) {
      const ValueId outer = owner.inputs[owner.inputs.size() - i];
      const ValueId inner = graph.inputs[graph.inputs.size() - i];
      facts[inner] = outer_facts[outer];
      facts[inner].is_input = false;
      if (shaped && outer_shapes) shaped->values[inner].known = outer_shapes->values[outer].known;
    }
    for (size_t i = 0; i + owner.captures < graph.inputs.size(); ++i) facts[graph.inputs[i]].is_input = true;
    add_graph(graph, std::move(facts), std::move(shaped), true);
  }

  // Lists each call before the first node of its body.
  void note_callers(const std::shared_ptr<const Origin>& caller, Status status) {
    if (!caller) return;
    note_callers(caller->caller, status);
    const auto [entry, is_new] = calls_.try_emplace(caller.get(), result_.nodes.size());
    if (is_new) result_.nodes.push_back({caller, status, Cause::function_inlined, "function inlined"});
    Status& worst = result_.nodes[entry->second].status;
    worst = std::max(worst, status);
  }

  const Runtime& runtime_;
  Assessment& result_;
  std::unordered_map<const Origin*, size_t> calls_;
};

}  // namespace

Copies& Copies::operator+=(const Copies& other) {
  count += other.count;
  unsized += other.unsized;
  bytes += other.bytes;
  return *this;
}

int64_t Assessment::count(Status status) const {
  return std::ranges::count_if(nodes, [&](const Placement& p) { return p.status == status && !p.is_call(); });
}

Assessment assess(const Model& model, const Runtime& runtime, const NamedSizes* sizes) {
  Assessment result{.runtime = runtime.name()};
  if (const auto opset = model.opsets.find(""); opset != model.opsets.end()) result.opset = opset->second;
  result.refusal = runtime.loads(result.opset).reason;
  result.notes = runtime.notes(result.opset);
  for (const Port& input : model.inputs)
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>{}))
      if (sizes && !axis.size && !axis.name.empty() && !sizes->contains(axis.name)) result.open_axes.insert(axis.name);
  std::vector<Facts> facts = initial_facts(*model.graph);
  for (const ValueId id : model.graph->inputs) facts[id].is_input = true;
  Walk(runtime, result)
      .add_graph(*model.graph, std::move(facts), sizes ? std::optional(with_input_shapes(model, *sizes)) : std::nullopt,
                 false);
  return result;
}

}  // namespace ortx::coverage
