#include "engine/plan/shape_arithmetic.h"

#include "engine/graph/extract.h"
#include "engine/graph/reference.h"
#include "engine/sizes/trace.h"

namespace ortx {
namespace {

constexpr int64_t kMostTracedElements = 64;

// Cuts a list of elements into tensors like the placeholders.
template <class Result>
Result as_tensors(const Tensors& placeholders, const Shape& elements) {
  Result tensors;
  auto next = elements.begin();
  for (const Tensor& like : placeholders) {
    const auto first = std::exchange(next, next + static_cast<int64_t>(like.size()));
    tensors.emplace_back(Tensor::traced(like.type(), like.shape(), {first, next}));
  }
  return tensors;
}

Tensor placeholder_like(const Tensor& tensor) { return Tensor::placeholder(tensor.type(), Ints(tensor.shape())); }

}  // namespace

bool can_be_traced(const Tensor& tensor) {
  constexpr DTypeSet kTypes = kFloatTypes | (kIntegerTypes - DTypeSet{DType::u64}) | DTypeSet{DType::boolean};
  return kTypes.contains(tensor.type()) && tensor.shape().is_fixed() && tensor.size() <= kMostTracedElements;
}

std::optional<Tensors> trace_node(const Graph& graph, const Node& node) {
  const Inputs inputs = graph.operands(node.inputs);
  if (node.op->traits().is_view) return node.op->evaluate(inputs, graph.types(node.outputs));
  const std::optional<Shape> elements = node.op->trace(inputs);
  if (!elements) return std::nullopt;
  return Tensors{Tensor::traced(graph.type(node.outputs[0]).element, node.op->shapes(inputs)[0], *elements)};
}

Tensors trace_with_reference(const Graph& graph, std::vector<Node> nodes, const ValueIds& wanted) {
  Extract part = extract(graph, std::move(nodes), wanted, TracedValues::passed);
  Tensors inputs;
  Shape arguments;
  for (const ValueId id : part.inputs) {
    inputs.push_back(placeholder_like(graph.tensor(id)));
    std::ranges::copy(graph.tensor(id).sizes(), std::back_inserter(arguments));
  }

  const auto compute = [inputs, body = std::move(part.graph)](const Ints& values) {
    Ints results;
    for (const Value& result : run_reference(body, as_tensors<Values>(inputs, values)))
      std::ranges::copy(result.tensor().sizes(), std::back_inserter(results));
    return results;
  };
  const std::vector<Size> elements = Trace::current().call(arguments, compute);

  Tensors outputs;
  for (const ValueId id : wanted) outputs.push_back(placeholder_like(graph.tensor(id)));
  return as_tensors<Tensors>(outputs, {elements.begin(), elements.end()});
}

}  // namespace ortx
