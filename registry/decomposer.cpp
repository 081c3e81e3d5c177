#include "registry/decomposer.h"

#include "registry/op.h"

namespace ortx {

Decomposer::Decomposer(const Inputs& inputs, Types output_types)
    : inputs_(inputs), output_types_(std::move(output_types)) {
  for (size_t i = 0; i < inputs.size(); ++i)
    graph_.inputs.push_back(inputs.has(i) ? graph_.add_tensor(inputs[i]) : kNoValue);
}

ValueId Decomposer::add(std::string_view op, ValueIds inputs, std::vector<Attribute> attributes) {
  return add(op, std::move(inputs), std::move(attributes), 1)[0];
}

ValueIds Decomposer::add(std::string_view op, ValueIds inputs, std::vector<Attribute> attributes, size_t output_count) {
  const OpPtr bound = bind_newest(op, std::move(attributes), inputs.size(), output_count);
  return add(bound, std::move(inputs), output_count);
}

ValueIds Decomposer::add(const OpPtr& op, ValueIds inputs, size_t output_count) {
  Node node = make_node(graph_, op, std::move(inputs), output_count);
  // A decomposition with no shape rule of its own is opened here, so that its results have shapes.
  if (op->traits().has_decomposition && !op->traits().has_shapes && inputs_are_settled(graph_, node))
    return splice(op->decompose(graph_.operands(node.inputs), graph_.types(node.outputs)), node.inputs);
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

ValueIds Decomposer::splice(const Graph& part, const ValueIds& inputs) {
  ValueIds ours(part.values.size(), kNoValue);
  for (size_t i = 0; i < inputs.size(); ++i)
    if (part.inputs[i] != kNoValue) ours[part.inputs[i]] = inputs[i];
  const auto translate = [&](ValueIds ids) {
    for (ValueId& id : ids) {
      if (id == kNoValue) continue;
      if (ours[id] == kNoValue) ours[id] = graph_.add_value(part.type(id), part.values[id].known);
      id = ours[id];
    }
    return ids;
  };
  for (Node node : part.nodes) {
    node.inputs = translate(node.inputs);
    node.outputs = translate(node.outputs);
    graph_.nodes.push_back(std::move(node));
  }
  return translate(part.outputs);
}

ValueId Decomposer::cast(ValueId x, DType to) {
  return type(x) == to ? x : add("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
}

ValueId Decomposer::reshape(ValueId x, const Shape& shape) {
  return add("Reshape", {x, ints(shape)}, {{"allowzero", 1}});
}

ValueId Decomposer::transpose(ValueId x, const Ints& order) { return add("Transpose", {x}, {{"perm", order}}); }

ValueId Decomposer::slice(ValueId x, int64_t axis, Size start, Size end, int64_t step) {
  return add("Slice", {x, ints({start}), ints({end}), ints({axis}), ints({step})});
}

Graph Decomposer::finish(ValueIds outputs) {
  outputs.resize(output_types_.size(), kNoValue);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!wants_output(i)) outputs[i] = kNoValue;
    ensure(graph_.type(outputs[i]) == output_types_[i], "a decomposition gives an output of the wrong type");
  }
  graph_.outputs = std::move(outputs);
  remove_dead_nodes(graph_);
  return std::move(graph_);
}

}  // namespace ortx
