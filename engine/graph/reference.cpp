#include "engine/graph/reference.h"

#include "engine/graph/interpret.h"

namespace ortx {
namespace {

class ReferenceRunner final : public Runner {
 public:
  ReferenceRunner(const Node& node, std::span<const Value> captures, const NodeObserver& observe)
      : node_(node), captures_(captures), observe_(observe) {}

  Values run_subgraph(size_t index, Values inputs) override {
    inputs.insert(inputs.end(), captures_.begin(), captures_.end());
    return run_reference(subgraph(index), std::move(inputs), observe_);
  }
  const Graph& subgraph(size_t index) const override { return *node_.subgraphs.at(index); }
  std::span<const Value> captures() const override { return captures_; }
  Tensor to_host(const Tensor& tensor) override { return tensor; }
  Tensor stack(const Tensors& parts) override { return stack_on_host(parts); }
  Tensors apply(const OpPtr& op, const Tensors& inputs, size_t output_count) override {
    Types input_types;
    for (const Tensor& input : inputs) input_types.emplace_back(input.type());
    Types output_types = op->types(input_types, {});
    output_types.resize(output_count);
    return run_reference(*op, inputs, output_types);
  }

 private:
  const Node& node_;
  std::span<const Value> captures_;
  const NodeObserver& observe_;
};

Tensors tensors_of(const Values& values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(value.is_none() ? Tensor{} : value.tensor());
  return tensors;
}

}  // namespace

void require_operator(const Node& node) {
  if (!node.op) throw UnsupportedError("{}: {}", describe(node), node.origins.front()->gap);
}

Shape stacked_shape(const Tensors& parts) {
  for (const Tensor& part : parts)
    if (part.shape() != parts.front().shape() || part.type() != parts.front().type())
      throw ModelError("cannot stack {} with {}", describe(parts.front()), describe(part));
  Shape shape = parts.front().shape();
  shape.insert(shape.begin(), std::ssize(parts));
  return shape;
}

Tensor stack_on_host(const Tensors& parts) {
  Tensor result(parts.front().type(), stacked_shape(parts));
  const int64_t size = parts.front().size();
  for (int64_t i = 0; i < std::ssize(parts); ++i) copy_elements(parts[i], 0, result, i * size, size);
  return result;
}

Tensors run_reference(const Operator& op, const Inputs& inputs, const Types& output_types) {
  Tensors outputs = op.traits().has_reference
                        ? op.evaluate(inputs, output_types)
                        : tensors_of(run_reference(op.decompose(inputs, output_types),
                                                   Values(inputs.all().begin(), inputs.all().end())));
  outputs.resize(output_types.size());
  return outputs;
}

Values run_reference(const Graph& graph, const Node& node, const Values& inputs, const NodeObserver& observe) {
  require_operator(node);
  const auto run = [&]() -> Values {
    if (!node.op->traits().is_control) {
      const Tensors outputs = run_reference(*node.op, tensors_of(inputs), graph.types(node.outputs));
      return {outputs.begin(), outputs.end()};
    }
    const auto own = std::span(inputs).first(node.own_inputs());
    ReferenceRunner runner(node, std::span(inputs).last(node.captures), observe);
    return node.op->run({own.begin(), own.end()}, runner);
  };
  Values outputs = with_context([&] { return describe(node); }, run);
  outputs.resize(node.outputs.size());
  if (observe) observe(graph, node, inputs, outputs);
  return outputs;
}

Values run_reference(const Graph& graph, Values inputs, const NodeObserver& observe) {
  return interpret(graph, std::move(inputs),
                   [&](const Node& node, const Values& values) { return run_reference(graph, node, values, observe); });
}

}  // namespace ortx
