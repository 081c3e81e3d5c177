#include "registry/coverage/shapes.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/graph/reference.h"

namespace ortx::coverage {
namespace {

constexpr int64_t kLargestComputed = 256;  // Elements: enough for any shape, list of axes or of split sizes.

Tensors results_of(const Node& node, const Graph& shaped) {
  const Inputs inputs = shaped.operands(node.inputs);
  const Types types = shaped.types(node.outputs);
  if (node.op->traits().has_shapes) return results_by_shape_rule(*node.op, inputs, types);
  if (!node.op->traits().has_decomposition) return Tensors(types.size());
  const Graph decomposition = node.op->decompose(inputs, types);
  return decomposition.operands(decomposition.outputs).all();
}

}  // namespace

Tensors results_by_shape_rule(const Operator& op, const Inputs& inputs, const Types& types) {
  const Traits& traits = op.traits();
  const Shapes shapes = op.shapes(inputs);
  Tensors results(types.size());
  for (size_t i = 0; i < types.size(); ++i)
    if (types[i] != Type{}) results[i] = Tensor::placeholder(types[i].element, shapes.at(i));
  const auto is_small = [](const Tensor& tensor) { return tensor.size() <= kLargestComputed; };
  const auto is_at_hand = [&](const Tensor& t) { return t.type() == DType::undefined || (t.on_host() && is_small(t)); };
  const bool computable = traits.reads_only_shapes || (!traits.random && std::ranges::all_of(inputs.all(), is_at_hand));
  return computable && std::ranges::all_of(results, is_small) ? run_reference(op, inputs, types) : results;
}

Graph with_input_shapes(const Model& model, const NamedSizes& sizes) {
  Graph shaped{.values = model.graph->values};
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Port& port = model.inputs[i];
    if (!port.shape || !port.type.is_tensor() || port.type == Type{}) continue;
    Shape shape;
    double elements = 1;
    for (const Dimension& axis : *port.shape) {
      if (!axis.size && !sizes.contains(axis.name)) break;
      shape.push_back(axis.size ? *axis.size : sizes.at(axis.name));
      elements *= static_cast<double>(std::max<int64_t>(shape.back(), 1));
    }
    constexpr double kLargestInput = 0x1p56;
    if (shape.size() == port.shape->size() && elements < kLargestInput)
      shaped.values[model.graph->inputs[i]].known = Tensor::placeholder(port.type.element, shape);
  }
  return shaped;
}

void propagate_shapes(const std::vector<Node>& nodes, Graph& shaped) {
  for (const Node& node : nodes) {
    if (!node.op || (node.op->traits().is_control && !node.op->traits().is_view) || !inputs_are_settled(shaped, node))
      continue;
    try {
      const Tensors results = results_of(node, shaped);
      for (size_t i = 0; i < node.outputs.size(); ++i)
        if (node.outputs[i] != kNoValue && results.at(i).type() != DType::undefined)
          shaped.values[node.outputs[i]].known = results[i];
    } catch (const Error& error) {
      // Only the bytes of copies depend on these shapes.
      spdlog::info("no shapes after {}: {}", describe(node), error.what());
    }
  }
}

}  // namespace ortx::coverage
