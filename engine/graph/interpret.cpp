#include "engine/graph/interpret.h"

namespace ortx {

Values interpret(const Graph& graph, Values inputs, const std::function<Values(const Node&, const Values&)>& run_node) {
  ensure(inputs.size() == graph.inputs.size(), "a graph was given the wrong number of inputs");
  Values values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    if (graph.inputs[i] != kNoValue) values[graph.inputs[i]] = std::move(inputs[i]);
  const auto fetch = [&](const ValueIds& ids) {
    Values result;
    for (const ValueId id : ids)
      result.push_back(id == kNoValue ? Value{} : graph.is_constant(id) ? graph.tensor(id) : values[id]);
    return result;
  };
  const std::vector<ValueIds> finished = last_uses(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    Values outputs = run_node(node, fetch(node.inputs));
    for (size_t k = 0; k < outputs.size(); ++k)
      if (node.outputs[k] != kNoValue) values[node.outputs[k]] = std::move(outputs[k]);
    for (const ValueId id : finished[i]) values[id] = {};
  }
  return fetch(graph.outputs);
}

}  // namespace ortx
