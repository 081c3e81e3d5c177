// A quantiser joins the norm or attention that feeds it. A dynamic one joins a product too, which then finds its range.
#include "registry/rewrites/quantized/with_quantizer.h"

#include <algorithm>
#include <cmath>

#include "engine/graph/reference.h"
#include "registry/ops/internal/quantized_attention.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/quantize.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

// A node that only scales one tensor by constants and quantises it. `source` is set to that tensor.
std::optional<WithQuantizer> as_quantizer(const Graph& graph, const Node& node, ValueId& source) {
  if (!node.subgraphs.empty() || node.inputs.empty()) return std::nullopt;
  source = node.inputs[0];
  if (node.op->as<DynamicQuantizeLinear>())
    return node.outputs[0] == kNoValue ? std::nullopt : std::optional(WithQuantizer{.dynamic = true});
  const auto* fused = node.op->as<Fused>();
  if (!fused || !is_function(&fused->body->nodes.back(), "Quantize")) return std::nullopt;

  const Graph& body = *fused->body;
  WithQuantizer quantizer{.codes = graph.type(node.outputs[0]).element};
  double factor = 1;
  ValueId x = body.inputs[0];
  for (const Node& step : body.nodes) {
    const ValueId operand = input_or_none(step, 1);
    if (step.inputs[0] != x || (operand != kNoValue && (!body.is_constant(operand) || !body.shape(operand).empty())))
      return std::nullopt;
    const double value = operand == kNoValue ? 0 : body.tensor(operand).item<double>();
    x = step.outputs[0];
    if (&step == &body.nodes.back())
      quantizer.zero_point = static_cast<int>(value);
    else if (is_function(&step, "Mul") || is_function(&step, "Div"))
      factor *= is_function(&step, "Mul") ? value : 1 / value;
    else if (!is_function(&step, "Cast") || body.type(x) != DType::f32)
      return std::nullopt;
    if (&step == &body.nodes.back() && is_float(quantizer.codes) && value != 0) return std::nullopt;
  }
  quantizer.factor = static_cast<float>(factor);
  return std::isnormal(quantizer.factor) ? std::optional(quantizer) : std::nullopt;
}

bool can_take(const Graph& graph, const Node& producer, const WithQuantizer& quantizer) {
  if (!producer.subgraphs.empty() || producer.outputs.size() != 1 || graph.tensor(producer.outputs[0]).size() == 0 ||
      graph.type(producer.outputs[0]) == DType::f64)
    return false;
  const auto* fused = producer.op->as<Fused>();
  return producer.op->as<Normalize>() || is_attention(*producer.op) || (quantizer.dynamic && fused && fused->anchor());
}

}  // namespace

Shapes WithQuantizer::shapes(const Inputs& inputs) const {
  const Shape shape = inner->shapes(inputs)[0];
  return {shape, shape, Shape{}, Shape{}};
}

Tensors WithQuantizer::evaluate(const Inputs& inputs) const {
  Types input_types;
  for (const Tensor& input : inputs.all()) input_types.emplace_back(input.type());
  const Tensor values = run_reference(*inner, inputs, {types(input_types)[kValues]})[0];
  Tensors results;
  if (dynamic) {
    results = run_reference(*make_op(DynamicQuantizeLinear{}), Tensors{values}, {DType::u8, DType::f32, DType::u8});
  } else {
    Doubles scaled = values.to<double>();
    for (double& x : scaled) x *= factor;
    const Tensors operands{Tensor::of(DType::f32, values.shape(), scaled), Tensor::scalar(codes, zero_point)};
    results = run_reference(*quantize_op(codes), operands, {codes});
  }
  results.insert(results.begin(), values);
  return results;
}

OpPtr without_quantizer(const OpPtr& op) {
  const auto* both = op->as<WithQuantizer>();
  return both ? both->inner : op;
}

void attach_quantizers(Graph& graph, const Pass& /*pass*/) {
  std::vector<Node> nodes;
  std::map<ValueId, size_t> places;  // Of each value's producer in `nodes`.
  const auto append = [&](Node node) {
    for (const ValueId id : node.outputs) places[id] = nodes.size();
    nodes.push_back(std::move(node));
  };
  const auto producer = [&](ValueId id) { return places.contains(id) ? &nodes[places[id]] : nullptr; };

  for (const Node& node : graph.nodes) {
    ValueId source = kNoValue;
    std::optional<WithQuantizer> quantizer = as_quantizer(graph, node, source);
    std::vector<Node> views;  // From the last to the first.
    for (const Node* view = nullptr;
         quantizer && (view = producer(source)) && (view->op->as<Reshape>() || view->op->as<Transpose>());)
      source = views.emplace_back(*view).inputs[0];
    Node* host = quantizer ? producer(source) : nullptr;
    if (!host || !can_take(graph, *host, *quantizer)) {
      append(node);
      continue;
    }

    // The codes go through copies of the views.
    const auto codes_like = [&](ValueId id) {
      return graph.add_tensor(Tensor::placeholder(quantizer->codes, graph.shape(id)));
    };
    ValueId codes = views.empty() ? node.outputs[0] : codes_like(source);
    quantizer->inner = host->op;
    host->op = make_op(*quantizer);
    host->derived = true;
    host->outputs.push_back(codes);
    host->outputs.insert(host->outputs.end(), node.outputs.begin() + 1, node.outputs.end());
    for (const auto& origin : node.origins)
      if (std::ranges::count(host->origins, origin) == 0) host->origins.push_back(origin);
    for (; !views.empty(); views.pop_back()) {
      views.back().inputs[0] = codes;
      codes = views.back().outputs[0] = views.size() == 1 ? node.outputs[0] : codes_like(views.back().outputs[0]);
      append(views.back());
    }
  }
  graph.nodes = std::move(nodes);
  remove_dead_nodes(graph);

  // A dynamic quantiser reads the values back, once their range is known.
  const std::vector<int> uses = count_uses(graph);
  for (Node& node : graph.nodes)
    if (const auto* both = node.op->as<WithQuantizer>(); both && !both->dynamic && uses[node.outputs[0]] == 0)
      node.outputs[WithQuantizer::kValues] = kNoValue;
}

}  // namespace ortx
