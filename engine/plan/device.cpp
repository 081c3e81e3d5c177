#include "engine/plan/device.h"

namespace ortx {
namespace {

void drop_body(Node& node) {
  node.inputs.resize(node.own_inputs());
  node.captures = 0;
  node.subgraphs.clear();
}

class Opener {
 public:
  Opener(Graph& graph, const AskKernels& ask) : graph_(graph), ask_(ask) {}

  void add(Node node) {
    const Claim claim = node.subgraphs.empty() ? Claim::certain : ask_(node);
    if (claim == Claim::certain) drop_body(node);
    if (claim != Claim::none) return nodes.push_back(std::move(node));

    const Graph& body = *node.subgraphs.front();
    ValueIds ours(body.values.size(), kNoValue);
    for (size_t i = 0; i < body.inputs.size(); ++i) ours[body.inputs[i]] = node.inputs[node.own_inputs() + i];
    for (size_t i = 0; i < body.outputs.size(); ++i)
      if (body.outputs[i] != kNoValue) ours[body.outputs[i]] = node.outputs[i];
    for (Node inner : body.nodes) {
      for (ValueIds* ids : {&inner.inputs, &inner.outputs})
        for (ValueId& id : *ids) {
          if (id == kNoValue) continue;
          if (ours[id] == kNoValue) ours[id] = graph_.add_tensor(body.tensor(id));
          id = ours[id];
        }
      add(std::move(inner));
    }
  }

  std::vector<Node> nodes;

 private:
  Graph& graph_;
  const AskKernels& ask_;
};

}  // namespace

std::shared_ptr<Segment> Device::compile(Graph segment, const PlanOptions& /*options*/, Stream* /*stream*/) {
  decompose(segment, [](const Node&) { return Claim::none; });
  return std::make_shared<Segment>(std::move(segment));
}

void decompose(Graph& segment, const AskKernels& ask) {
  Opener opener(segment, ask);
  for (Node& node : segment.nodes) opener.add(std::move(node));
  segment.nodes = std::move(opener.nodes);
  remove_dead_nodes(segment);
}

Tensor at_current_sizes(const Tensor& tensor) {
  if (tensor.is_traced()) return Tensor::traced(tensor.type(), tensor.shape(), tensor.sizes().peek());
  return tensor.place() == Place::nowhere ? Tensor::placeholder(tensor.type(), tensor.shape().peek()) : tensor;
}

Graph at_current_sizes(Graph segment) {
  for (ValueInfo& value : segment.values)
    if (value.known) value.known = at_current_sizes(*value.known);
  std::ranges::for_each(segment.nodes, drop_body);
  return segment;
}

}  // namespace ortx
