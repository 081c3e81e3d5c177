#include "engine/graph/graph.h"

#include <algorithm>

#include "engine/graph/infer_shapes.h"

namespace ortx {

ValueId Graph::add_value(Type type, std::optional<Tensor> known, std::string name) {
  values.push_back({std::move(name), type, std::move(known)});
  return static_cast<ValueId>(values.size() - 1);
}

Types Graph::types(std::span<const ValueId> ids) const {
  Types result;
  for (const ValueId id : ids) result.push_back(type(id));
  return result;
}

const Tensor& Graph::tensor(ValueId id) const {
  if (id == kNoValue) throw ModelError("a required input is missing");
  const std::optional<Tensor>& known = values[id].known;
  if (!known) internal_error("the value's shape is not known");
  return *known;
}

Operands Graph::operands(std::span<const ValueId> ids) const {
  Tensors tensors;
  for (const ValueId id : ids) tensors.push_back(id == kNoValue ? Tensor{} : values[id].known.value_or(Tensor{}));
  return tensors;
}

std::string describe(const Origin& origin) {
  return fmt::format("node \"{}\" ({}-{})", origin.name, origin.op, origin.version);
}

std::string describe(const Node& node) {
  return node.origins.empty() ? std::string(node.op->name()) : describe(*node.origins.front());
}

Types infer_types(const Graph& graph, const Node& node) {
  std::vector<Types> subgraphs;
  for (const auto& subgraph : node.subgraphs) subgraphs.push_back(subgraph->types(subgraph->outputs));
  return node.op->types(graph.types(std::span(node.inputs).first(node.own_inputs())), subgraphs);
}

bool inputs_are_settled(const Graph& graph, const Node& node) {
  const auto has_value = [&](size_t i) {
    return i >= node.inputs.size() || node.inputs[i] == kNoValue || graph.has_values(node.inputs[i]);
  };
  return std::ranges::all_of(node.inputs, [&](ValueId id) { return graph.has_shape(id); }) &&
         std::ranges::all_of(node.op->traits().shape_inputs, has_value);
}

Node make_node(Graph& graph, OpPtr op, ValueIds inputs, size_t output_count) {
  Node node{.op = std::move(op), .inputs = std::move(inputs), .derived = true};
  const Types types = infer_types(graph, node);
  const bool shaped = node.op->traits().has_shapes && inputs_are_settled(graph, node);
  const Shapes shapes = shaped ? infer_shapes(node.op, graph.operands(node.inputs)) : Shapes{};
  for (size_t i = 0; i < output_count; ++i)
    node.outputs.push_back(shaped ? graph.add_tensor(Tensor::placeholder(types.at(i).element, shapes.at(i)))
                                  : graph.add_value(types.at(i)));
  return node;
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  const auto need = [&](const ValueIds& ids) {
    for (const ValueId id : ids)
      if (id != kNoValue) needed[id] = true;
  };
  need(graph.outputs);
  std::vector<Node> kept;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return id != kNoValue && needed[id]; })) continue;
    need(node.inputs);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

std::vector<ValueIds> last_uses(const Graph& graph) {
  std::vector<ValueIds> result(graph.nodes.size());
  std::vector<bool> needed_later(graph.values.size());
  for (const ValueId id : graph.outputs)
    if (id != kNoValue) needed_later[id] = true;
  for (size_t i = graph.nodes.size(); i-- > 0;)
    for (const ValueIds* ids : {&graph.nodes[i].inputs, &graph.nodes[i].outputs})
      for (const ValueId id : *ids) {
        if (id == kNoValue || needed_later[id]) continue;
        needed_later[id] = true;
        result[i].push_back(id);
      }
  return result;
}

}  // namespace ortx
