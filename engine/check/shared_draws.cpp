#include "engine/check/shared_draws.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/graph/host_values.h"
#include "engine/graph/interpret.h"

namespace ortx {
namespace {

// Ends the run of a node at its first draw.
struct Drew {};

bool draws(const Graph& graph, const Node& node, const Values& inputs) {
  if (!node.op->traits().random) return false;
  Tensors tensors;
  for (const Value& input : inputs) tensors.push_back(input.is_tensor() ? input.tensor() : Tensor{});
  return draws(*node.op, tensors, graph.types(node.outputs));
}

// For each value, the node that gives it.
std::vector<const Node*> find_producers(const Graph& graph) {
  std::vector<const Node*> producers(graph.values.size());
  for (const Node& node : graph.nodes)
    for (const ValueId id : node.outputs)
      if (id != kNoValue) producers[id] = &node;
  return producers;
}

// False where constants settle it, so that such a node fuses with its neighbours as in any other run.
bool may_draw(const Graph& graph, const Node& node, const std::vector<const Node*>& producers) {
  if (!is_random(node)) return false;
  if (!node.subgraphs.empty() || node.op->traits().shape_inputs.empty()) return true;
  try {
    Values inputs;
    for (const ValueId id : node.inputs) {
      if (id == kNoValue)
        inputs.emplace_back();
      else if (std::ranges::count(node.op->traits().shape_inputs, inputs.size()) == 0)
        inputs.emplace_back(Tensor::placeholder(graph.type(id).element, {}));
      else if (graph.is_constant(id))
        inputs.emplace_back(graph.tensor(id));
      else if (producers[id] && producers[id]->inputs.empty() && !is_random(*producers[id]))
        inputs.push_back(run_reference(graph, *producers[id], {}).front());
      else
        return true;
    }
    return draws(graph, node, inputs);
  } catch (const ModelError&) {
    return true;  // The run will report it, with its place.
  }
}

}  // namespace

bool draws(const Operator& op, const Inputs& inputs, const Types& output_types) {
  if (!op.traits().random || !op.traits().has_decomposition) return op.traits().random;
  return std::ranges::any_of(op.decompose(inputs, output_types).nodes, is_random);
}

Graph expose_draws(const Graph& graph) {
  const std::vector<const Node*> producers = find_producers(graph);
  Graph exposed = graph;
  for (const Node& node : graph.nodes) {
    if (!may_draw(graph, node, producers)) continue;
    for (const ValueId id : node.inputs)
      if (id != kNoValue && producers[id] && !producers[id]->inputs.empty()) exposed.outputs.push_back(id);
    for (const ValueId id : node.outputs)
      if (id != kNoValue) exposed.outputs.push_back(id);
  }
  return exposed;
}

SharedDraws share_draws(const Graph& graph, const Values& inputs, const Values& results, const NodeObserver& observe) {
  std::map<ValueId, Value> on_device;
  const ValueIds exposed = expose_draws(graph).outputs;
  for (size_t i = 0; i < exposed.size(); ++i) on_device[exposed[i]] = results[i];

  SharedDraws shared{.graph = graph, .inputs = inputs};
  shared.graph.nodes.clear();
  shared.actual.assign(results.begin(), results.begin() + std::ssize(graph.outputs));
  std::set<ValueId> compared(graph.outputs.begin(), graph.outputs.end());
  Values operands;

  const auto take_from_device = [&](const Node& node, const Values& node_inputs) {
    shared.nodes.push_back(node.origins.front());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (!on_device.contains(id) || !compared.insert(id).second) continue;
      shared.operands.push_back({.reader = node.origins.front(), .id = id});
      shared.graph.outputs.push_back(id);
      shared.actual.push_back(on_device.at(id));
      operands.push_back(node_inputs[i]);
    }
    Values outputs;
    for (const ValueId id : node.outputs) {
      outputs.push_back(id == kNoValue ? Value{} : on_device.at(id));
      if (id == kNoValue) continue;
      compared.insert(id);
      shared.graph.inputs.push_back(id);
      shared.inputs.push_back(outputs.back());
    }
    return outputs;
  };
  const NodeObserver stop_at_draws = [&](const Graph& owner, const Node& node, const Values& in, const Values& out) {
    if (draws(owner, node, in)) throw Drew{};
    observe(owner, node, in, out);
  };

  shared.expected = interpret(graph, inputs, [&](const Node& node, const Values& node_inputs) {
    try {
      Values outputs = run_reference(graph, node, node_inputs, stop_at_draws);
      shared.graph.nodes.push_back(node);
      return outputs;
    } catch (const Drew&) {
      return take_from_device(node, node_inputs);
    }
  });
  shared.expected.insert(shared.expected.end(), operands.begin(), operands.end());
  return shared;
}

}  // namespace ortx
