#include "engine/plan/device.h"

namespace ortx {
namespace {

class Opener {
 public:
  Opener(Graph& graph, const std::function<bool(const Node&)>& is_claimed) : graph_(graph), is_claimed_(is_claimed) {}

  void add(Node node) {
    if (node.subgraphs.empty() || is_claimed_(node)) return nodes.push_back(std::move(node));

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
  const std::function<bool(const Node&)>& is_claimed_;
};

}  // namespace

std::shared_ptr<Segment> Device::compile(Graph segment, const PlanOptions& /*options*/, Stream* /*stream*/) {
  decompose(segment, [](const Node&) { return false; });
  return std::make_shared<Segment>(std::move(segment));
}

void decompose(Graph& segment, const std::function<bool(const Node&)>& is_claimed) {
  Opener opener(segment, is_claimed);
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
  for (Node& node : segment.nodes) {
    node.inputs.resize(node.own_inputs());
    node.captures = 0;
    node.subgraphs.clear();
  }
  return segment;
}

}  // namespace ortx
