#include "engine/check/isolate.h"

#include <algorithm>
#include <map>

#include "engine/graph/extract.h"
#include "engine/graph/host_values.h"
#include "engine/graph/reference.h"

namespace ortx {
namespace {

// Follows the reference as it runs, so the nodes need not be in one graph. A tensor is known by its address, which
// stays its own because the trace holds on to it.
class Trace {
 public:
  Trace(const Origins& nodes, int64_t run) {
    for (const auto& origin : nodes) runs_to_skip_[origin.get()] = run;
  }

  void observe(const Graph& graph, const Node& node, const Values& inputs, const Values& outputs) {
    if (runs_to_skip_.empty()) return;
    const auto found = runs_to_skip_.find(node.origins.front().get());
    const bool wanted = found != runs_to_skip_.end() && found->second-- == 0;
    const auto is_traced = [&](const Value& value) { return value.is_tensor() && made_.contains(key_of(value)); };
    if (wanted) runs_to_skip_.erase(found);
    if (wanted || (node.subgraphs.empty() && std::ranges::any_of(inputs, is_traced)))
      add(graph, node, inputs, outputs, wanted);
  }

  std::optional<Isolated> finish() {
    if (wanted_outputs_.empty()) return std::nullopt;
    graph_.outputs = wanted_outputs_;
    remove_dead_nodes(graph_);
    for (const Node& node : graph_.nodes)
      for (const ValueId id : node.inputs) std::erase(graph_.outputs, id);
    Extract part = extract(graph_, graph_.nodes, graph_.outputs);
    Isolated result{std::move(part.graph)};
    for (const ValueId id : part.inputs) result.inputs.push_back(values_[id]);
    for (const ValueId id : graph_.outputs) result.outputs.push_back(values_[id]);
    return result;
  }

 private:
  using Key = std::tuple<const std::byte*, DType, Shape>;

  static Key key_of(const Value& value) {
    return {value.tensor().bytes(), value.tensor().type(), value.tensor().shape()};
  }

  void add(const Graph& graph, Node node, const Values& inputs, const Values& outputs, bool wanted) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      ValueId& id = node.inputs[i];
      if (id == kNoValue) continue;
      // What the plan had as a constant stays one, so that the same kernel is chosen.
      const bool constant = host_values(graph)[id] || std::ranges::count(node.op->traits().shape_inputs, i) > 0;
      id = operand(graph.values[id], inputs[i], constant);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      ValueId& id = node.outputs[i];
      if (id == kNoValue) continue;
      id = add_value(graph.values[id], outputs[i], false);
      if (outputs[i].is_tensor()) made_[key_of(outputs[i])] = id;
      if (wanted) wanted_outputs_.push_back(id);
    }
    graph_.nodes.push_back(std::move(node));
  }

  ValueId operand(const ValueInfo& info, const Value& value, bool constant) {
    if (!value.is_tensor() || !info.type.is_tensor()) return add_value(info, value, false);
    if (const auto found = made_.find(key_of(value)); found != made_.end()) return found->second;
    const auto [entry, is_new] = taken_.try_emplace(key_of(value));
    if (is_new) entry->second = add_value(info, value, constant);
    return entry->second;
  }

  ValueId add_value(const ValueInfo& info, const Value& value, bool constant) {
    values_.push_back(value);
    return graph_.add_value(info.type, constant ? std::optional(value.tensor()) : std::nullopt, info.name);
  }

  const std::vector<bool>& host_values(const Graph& graph) {
    const auto [entry, is_new] = host_values_.try_emplace(&graph);
    std::vector<bool>& host = entry->second;
    if (!is_new) return host;
    for (const ValueInfo& value : graph.values) host.push_back(value.is_constant());
    for (const Node& node : graph.nodes)
      for (const ValueId id : node.outputs)
        if (id != kNoValue) host[id] = is_host_node(node, host);
    return host;
  }

  std::map<const Origin*, int64_t> runs_to_skip_;  // Of the nodes that are still to come.
  std::map<const Graph*, std::vector<bool>> host_values_;
  Graph graph_;
  Values values_;
  std::map<Key, ValueId> made_;
  std::map<Key, ValueId> taken_;
  ValueIds wanted_outputs_;
};

}  // namespace

std::optional<Isolated> isolate(const Graph& model, const Values& inputs, const Origins& nodes, int64_t run) {
  Trace trace(nodes, run);
  run_reference(model, inputs, std::bind_front(&Trace::observe, &trace));
  return trace.finish();
}

}  // namespace ortx
