#include "registry/rewrites/squeeze_excite.h"

#include <algorithm>

#include "engine/graph/reference.h"
#include "registry/ops/onnx/conv.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/reduce.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

// [batch, channels] and then only axes of size 1.
bool has_one_value_per_channel(const Shape& shape, Size batch) {
  return shape.size() >= 2 && always_equal(shape[0], batch) &&
         std::all_of(shape.begin() + 2, shape.end(), [](Size size) { return always_equal(size, 1); });
}

// A node as the body of a Fused node, whose inputs are the node's in the same order.
std::shared_ptr<const Graph> body_of(const Graph& graph, const Node& node) {
  if (const auto* fused = node.op->as<Fused>()) return fused->body;
  auto body = std::make_shared<Graph>();
  for (const ValueId id : node.inputs)
    body->inputs.push_back(id == kNoValue ? kNoValue : body->add_tensor(graph.tensor(id)));
  body->outputs = {body->add_tensor(graph.tensor(node.outputs[0]))};
  body->nodes.push_back({.op = node.op, .inputs = body->inputs, .outputs = body->outputs, .origins = node.origins});
  return body;
}

class Matcher {
 public:
  Matcher(Editor& editor, const std::vector<bool>& constants, Size batch)
      : editor_(editor), constants_(constants), batch_(batch) {}

  // The node behind a value for each channel, past any reshapes.
  const Node* source_of(ValueId id) const {
    while (has_one_value_per_channel(editor_.shape(id), batch_)) {
      const Node* node = editor_.producer(id);
      if (!node) break;
      const Operator& op = *node->op;
      if (!op.as<Reshape>() && !op.as<Flatten>() && !op.as<Squeeze>() && !op.as<Unsqueeze>()) return node;
      id = node->inputs[0];
    }
    return nullptr;
  }

  // A fully connected layer of its first input, whose other inputs are all constants.
  bool is_layer(const Node* node) const {
    if (!node) return false;
    const auto* fused = node->op->as<Fused>();
    const Node* product = fused ? fused->anchor() : node;
    if (!product) return false;
    const Graph& graph = fused ? *fused->body : editor_.graph();
    if (const auto* conv = product->op->as<Conv>()) {
      const Window window = conv->resolve(graph.shape(product->inputs[0]), graph.shape(product->inputs[1]));
      if (conv->group != 1 || window.taps() != 1 ||
          !std::ranges::all_of(window.pads_begin, [](Size pad) { return always_equal(pad, 0); }))
        return false;
    } else if (!product->op->as<MatMul>() || graph.shape(product->inputs[0]).size() != 2 ||
               graph.shape(product->inputs[1]).size() != 2) {
      return false;
    }

    // A fused node's first input is its product's, and the element-wise work must not read it too.
    const auto reads_it = [&](const Node& inner) { return std::ranges::count(inner.inputs, product->inputs[0]) > 0; };
    if (fused && std::ranges::count_if(graph.nodes, reads_it) > 1) return false;
    const size_t rank = editor_.shape(node->outputs[0]).size();
    for (const Node& inner : fused ? std::span(graph.nodes).subspan(1) : std::span<const Node>())
      for (const ValueId id : inner.inputs)
        if (id != kNoValue && std::ranges::count(graph.inputs, id) > 0 && graph.shape(id).size() == rank &&
            !always_equal(graph.shape(id)[0], 1))
          return false;  // It differs from image to image.
    const auto is_weight = [&](ValueId id) {
      return id == kNoValue || (id < std::ssize(constants_) && constants_[id]);
    };
    return std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_weight);
  }

  bool averages_pixels(const Node* node, const Shape& image) const {
    const auto* reduce = node ? node->op->as<Reduce>() : nullptr;
    if (!reduce || reduce->reduction != Reduction::mean) return false;
    const Ints axes = reduce->reduced_axes(editor_.graph().operands(node->inputs));
    return always_equal(editor_.shape(node->inputs[0]), image) && axes.size() + 2 == image.size() && axes.front() == 2;
  }

 private:
  Editor& editor_;
  const std::vector<bool>& constants_;  // For each value.
  Size batch_;
};

std::optional<ValueId> join_stages(Editor& editor, const Node& node, const std::vector<bool>& constants,
                                   const AskKernels& ask_kernels) {
  const auto* fused = node.op->as<Fused>();
  if (fused ? fused->anchor() != nullptr : !node.op->as<Pointwise>()) return std::nullopt;
  const Shape shape = editor.shape(node.outputs[0]);
  if (shape.size() < 3) return std::nullopt;

  const Matcher matcher(editor, constants, shape[0]);
  for (size_t gate = 0; gate < node.inputs.size(); ++gate) {
    const ValueId gates = node.inputs[gate];
    if (gates == kNoValue || editor.shape(gates).size() != shape.size() ||
        !always_equal(editor.shape(gates)[1], shape[1]) || std::ranges::count(node.inputs, gates) > 1)
      continue;
    const Node* expand = matcher.source_of(gates);
    if (!matcher.is_layer(expand)) continue;
    const Node* reduce = matcher.source_of(expand->inputs[0]);
    if (!matcher.is_layer(reduce)) continue;
    const Node* mean = matcher.source_of(reduce->inputs[0]);
    if (!matcher.averages_pixels(mean, shape)) continue;
    const DType type = editor.type(node.outputs[0]);
    if (std::ranges::any_of(std::array{mean, reduce, expand},
                            [&](const Node* part) { return editor.type(part->outputs[0]) != type; }))
      continue;

    Node whole{.inputs = {mean->inputs[0]}, .outputs = node.outputs, .origins = node.origins};
    const auto add_stage = [&](const Node& part, size_t chained) {
      const SqueezeExcite::Stage stage{body_of(editor.graph(), part), whole.inputs.size(), chained};
      whole.inputs.insert(whole.inputs.end(), part.inputs.begin(), part.inputs.end());
      whole.inputs[stage.first_input + chained] = kNoValue;
      return stage;
    };
    whole.op = make_op(SqueezeExcite{
        .reduce = add_stage(*reduce, 0), .expand = add_stage(*expand, 0), .apply = add_stage(node, gate)});
    if (ask_kernels(whole) != Claim::certain) continue;
    for (const Node* part : {expand, reduce, mean}) editor.matched(part);
    return editor.add(whole.op, whole.inputs);
  }
  return std::nullopt;
}

}  // namespace

void recognize_squeeze_excite(Graph& graph, const Pass& pass) {
  const auto averages = [](const Node& node) {
    const auto* reduce = node.op->as<Reduce>();
    return reduce && reduce->reduction == Reduction::mean;
  };
  if (std::ranges::none_of(graph.nodes, averages)) return;
  std::vector<bool> constants;
  for (const Variability variability : find_variability(graph).values)
    constants.push_back(variability == Variability::constant);
  Editor::apply(graph, pass, [&](Editor& editor, const Node& node) {
    return join_stages(editor, node, constants, pass.ask_kernels);
  });
}

Tensors SqueezeExcite::evaluate(const Inputs& inputs) const {
  const Tensor& x = inputs[0];
  Tensor value = make_op(Reduce{.reduction = Reduction::mean, .spatial = true})->evaluate(Tensors{x}, {x.type()})[0];
  for (const Stage* stage : {&reduce, &expand, &apply}) {
    const Graph& body = *stage->body;
    Shape shape{value.shape()[0], value.shape()[1]};
    shape.resize(body.shape(body.inputs[stage->chained]).size(), 1);
    Values operands;
    for (size_t i = 0; i < body.inputs.size(); ++i)
      operands.emplace_back(i == stage->chained ? value.reshaped(shape) : inputs.all()[stage->first_input + i]);
    value = run_reference(body, operands)[0].tensor();
  }
  return {value};
}

}  // namespace ortx
