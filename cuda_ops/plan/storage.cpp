#include "cuda_ops/plan/storage.h"

#include <algorithm>
#include <cmath>

#include "engine/values/small_float.h"
#include "registry/ops/conv.h"
#include "registry/ops/matmul.h"
#include "registry/ops/pointwise.h"
#include "registry/ops/reduce.h"
#include "registry/ops/scaled_attention.h"
#include "registry/ops/softmax.h"
#include "registry/rewrites/fused.h"

namespace ortx::cuda {
namespace {

// What a value is used for, seen through views.
struct Uses {
  bool output = false;
  bool row_major_output = false;
  bool matrix_operand = false;
  bool logits = false;  // Softmax inputs and attention masks, which hold values such as -3.4e38.
  bool beyond_reductions = false;
};

// The inputs that go to the tensor cores.
ValueIds matrix_operands(const Node& node) {
  if (node.op->as<ScaledAttention>()) return {node.inputs[0], node.inputs[1], node.inputs[2]};
  if (node.op->as<Conv>() || node.op->as<MatMul>()) return {node.inputs[0], node.inputs[1]};
  const auto* fused = node.op->as<Fused>();
  if (!fused || !fused->anchor()) return {};
  const ValueIds& inner = fused->body->inputs;
  ValueIds operands = matrix_operands(*fused->anchor());
  for (ValueId& id : operands) id = node.inputs.at(std::ranges::find(inner, id) - inner.begin());
  return operands;
}

bool keeps_row_major(const Graph& graph, const Node& view) {
  const Layout source = Layout::dense(graph.shape(view.inputs[0]));
  const std::optional<Layout> layout = view.op->view(graph.operands(view.inputs), source, 0);
  return layout && layout->is_dense() && layout->size() == source.size();
}

std::vector<Uses> find_uses(const Graph& graph) {
  std::vector<Uses> uses(graph.values.size());
  for (const ValueId id : graph.outputs) uses[id].output = uses[id].row_major_output = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op->traits().is_view) {
      Uses& source = uses[node->inputs[0]];
      for (const ValueId id : node->outputs) {
        if (id == kNoValue) continue;
        source.output |= uses[id].output;
        source.row_major_output |= uses[id].row_major_output && keeps_row_major(graph, *node);
        source.matrix_operand |= uses[id].matrix_operand;
        source.logits |= uses[id].logits;
        source.beyond_reductions |= uses[id].beyond_reductions;
      }
      continue;
    }
    for (const ValueId id : matrix_operands(*node)) uses[id].matrix_operand = true;
    if (node->op->as<Softmax>()) uses[node->inputs[0]].logits = true;
    if (node->op->as<ScaledAttention>() && node->inputs.size() > 3 && node->inputs[3] != kNoValue)
      uses[node->inputs[3]].logits = true;
    for (const ValueId id : node->inputs)
      if (id != kNoValue) uses[id].beyond_reductions |= !node->op->as<Reduce>();
  }
  return uses;
}

// Whether element-wise work may turn ordinary activations into numbers that 16 bits cannot hold.
bool may_leave_range(const Graph& graph, const Node& node) {
  if (const auto* fused = node.op->as<Fused>())
    return std::ranges::any_of(fused->body->nodes,
                               [&](const Node& inner) { return may_leave_range(*fused->body, inner); });
  const auto* pointwise = node.op->as<Pointwise>();
  if (!pointwise) return false;
  for (const std::string_view function : {"Exp", "Pow", "Div", "Reciprocal", "Cosh", "Sinh", "Tan", "Cast"})
    if (pointwise->function == function) return true;
  if (pointwise->function == "Mul" && node.inputs[0] == node.inputs[1]) return true;
  return std::ranges::any_of(node.inputs, [&](ValueId id) {
    return graph.is_constant(id) && graph.tensor(id).size() == 1 &&
           std::abs(graph.tensor(id).item<double>()) > largest_finite(DType::f16);
  });
}

}  // namespace

std::vector<Storage> plan_storage(const Graph& graph, Precision precision) {
  const std::vector<Uses> uses = find_uses(graph);
  std::vector<Storage> storage;
  std::vector<bool> constant;
  for (size_t id = 0; id < graph.values.size(); ++id) {
    storage.push_back({graph.values[id].type.element, uses[id].row_major_output});
    constant.push_back(graph.values[id].is_constant());
  }
  if (precision != Precision::fp16 && precision != Precision::bf16) return storage;

  const DType narrow = precision == Precision::fp16 ? DType::f16 : DType::bf16;
  for (const Node& node : graph.nodes) {
    const auto is_constant = [&](ValueId id) { return id == kNoValue || constant[id]; };
    const auto is_narrow = [&](ValueId id) { return id != kNoValue && storage[id].type == narrow; };
    const bool runs_once = !node.op->traits().random && std::ranges::all_of(node.inputs, is_constant);
    const bool follows_inputs = std::ranges::any_of(node.inputs, is_narrow) && !may_leave_range(graph, node) &&
                                !node.op->as<Reduce>() && !node.op->as<Softmax>() &&
                                std::ranges::all_of(node.inputs, [&](ValueId id) {
                                  return is_constant(id) || is_narrow(id) || storage[id].type != DType::f32;
                                });
    const bool multiplies = !matrix_operands(node).empty();
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      constant[id] = runs_once;
      const Uses& use = uses[id];
      if (runs_once || storage[id].type != DType::f32) continue;
      const bool narrows = node.op->traits().is_view
                               ? is_narrow(node.inputs[0])
                               : !use.output && !use.logits &&
                                     (use.matrix_operand || ((multiplies || follows_inputs) && use.beyond_reductions));
      if (narrows) storage[id].type = narrow;
    }
  }
  return storage;
}

}  // namespace ortx::cuda
