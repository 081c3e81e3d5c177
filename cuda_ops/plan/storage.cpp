#include "cuda_ops/plan/storage.h"

#include <algorithm>
#include <cmath>

#include "cuda_ops/plan/mask_values.h"
#include "engine/graph/variability.h"
#include "engine/values/small_float.h"
#include "registry/ops/internal/quantized.h"
#include "registry/ops/internal/quantized_attention.h"
#include "registry/ops/onnx/conv.h"
#include "registry/ops/onnx/gather.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/quantize.h"
#include "registry/ops/onnx/reduce.h"
#include "registry/ops/onnx/softmax.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/joined_products.h"
#include "registry/rewrites/quantized/with_quantizer.h"
#include "registry/rewrites/squeeze_excite.h"

namespace ortx::cuda {
namespace {

// What a value is used for, seen through views.
struct Uses {
  bool output = false;
  bool row_major_output = false;
  bool matrix_operand = false;
  bool logits = false;  // Softmax inputs and attention masks, which hold values such as -3.4e38.
  bool beyond_reductions = false;
  bool kept_node = false;
};

bool is_kept(const Node& node, const Strings& names) {
  for (const auto& origin : node.origins)
    for (const Origin* level = origin.get(); level; level = level->caller.get())
      if (std::ranges::count(names, level->name) + std::ranges::count(names, level->op) > 0) return true;
  return false;
}

// The inputs that go to the tensor cores.
ValueIds matrix_operands(const Node& node) {
  if (node.op->as<WithQuantizer>()) return matrix_operands({.op = without_quantizer(node.op), .inputs = node.inputs});
  if (is_attention(*node.op)) return {node.inputs[0], node.inputs[1], node.inputs[2]};
  if (node.op->as<Conv>() || node.op->as<ConvTranspose>() || node.op->as<MatMul>() || is_quantized_product(*node.op))
    return {node.inputs[0], node.inputs[1]};
  if (const auto* joined = node.op->as<JoinedProducts>(); joined && joined->products()[0].op->as<MatMul>())
    return {node.inputs[0]};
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

std::vector<Uses> find_uses(const Graph& graph, const Strings& kept) {
  std::vector<Uses> uses(graph.values.size());
  for (const ValueId id : graph.outputs) uses[id].output = uses[id].row_major_output = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_kept(*node, kept))
      for (const ValueId id : node->inputs)
        if (id != kNoValue) uses[id].kept_node = true;
    if (node->op->traits().is_view) {
      Uses& source = uses[node->inputs[0]];
      for (const ValueId id : node->outputs) {
        if (id == kNoValue) continue;
        source.output |= uses[id].output;
        source.row_major_output |= uses[id].row_major_output && keeps_row_major(graph, *node);
        source.matrix_operand |= uses[id].matrix_operand;
        source.kept_node |= uses[id].kept_node;
        source.logits |= uses[id].logits;
        source.beyond_reductions |= uses[id].beyond_reductions;
      }
      continue;
    }
    // A Pad keeps its input's order.
    if (node->op->as<Pad>()) uses[node->inputs[0]].row_major_output |= uses[node->outputs[0]].row_major_output;
    // What a folded norm reads is stored as it would be for a norm of its own.
    if (const auto* joined = node->op->as<JoinedProducts>(); !joined || !joined->has_folded_norm)
      for (const ValueId id : matrix_operands(*node)) uses[id].matrix_operand = true;
    if (node->op->as<WithQuantizer>() && node->outputs[0] != kNoValue) uses[node->outputs[0]].beyond_reductions = true;
    if (node->op->as<Softmax>()) uses[node->inputs[0]].logits = true;
    if (is_attention(*without_quantizer(node->op)) && node->inputs.size() > 3 && node->inputs[3] != kNoValue)
      uses[node->inputs[3]].logits = true;
    for (const ValueId id : node->inputs)
      if (id != kNoValue) uses[id].beyond_reductions |= !node->op->as<Reduce>();
  }
  return uses;
}

// Whether element-wise work may turn ordinary activations into numbers that 16 bits cannot hold.
bool may_leave_range(const Graph& graph, const Node& node) {
  const auto any_may = [](const Graph& body) {
    return std::ranges::any_of(body.nodes, [&](const Node& inner) {
      return inner.op->as<Gather>() || may_leave_range(body, inner);  // A table may hold anything.
    });
  };
  if (const Graph* fused = fused_body(*node.op)) return any_may(*fused);
  if (const auto* gated = node.op->as<SqueezeExcite>()) return any_may(*gated->apply.body);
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

bool has_side_outputs(const Operator& op) {
  return op.as<WithQuantizer>() || op.as<Normalize>() || op.as<JoinedProducts>();
}

}  // namespace

StoragePlan plan_storage(const Graph& graph, const PlanOptions& options) {
  const std::vector<Uses> uses = find_uses(graph, options.keep_fp32);
  const Variabilities variability = find_variability(graph);
  const bool lowers_storage = options.precision == Precision::fp16 || options.precision == Precision::bf16;
  const DType narrow = options.precision == Precision::fp16 ? DType::f16 : DType::bf16;
  const std::vector<bool> masks = lowers_storage ? find_mask_values(graph, narrow) : std::vector<bool>{};
  StoragePlan plan;
  std::vector<Storage>& storage = plan.values;
  std::vector<bool> held(graph.values.size());  // The results of kept nodes, which no product may round either.
  for (size_t id = 0; id < graph.values.size(); ++id) {
    storage.push_back({graph.values[id].type.element, uses[id].row_major_output});
  }
  const auto is_narrow = [&](ValueId id) { return id != kNoValue && storage[id].type == narrow; };
  const auto is_wide_activation = [&](ValueId id) {
    return id != kNoValue && variability.values[id] == Variability::per_run && storage[id].type == DType::f32;
  };

  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const bool kept = is_kept(node, options.keep_fp32);
    const bool is_view = node.op->traits().is_view;
    const ValueIds factors = matrix_operands(node);
    const bool rounds =
        !factors.empty() && !kept && std::ranges::none_of(factors, [&](ValueId id) { return held[id]; });
    plan.nodes.push_back(rounds && is_lowered(options.precision) ? options.precision : Precision::model);
    const bool follows_inputs = std::ranges::any_of(node.inputs, is_narrow) && !may_leave_range(graph, node) &&
                                !node.op->as<Reduce>() && !node.op->as<Softmax>() &&
                                std::ranges::none_of(node.inputs, is_wide_activation);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      held[id] = kept || (is_view && held[node.inputs[0]]);
      const Uses& use = uses[id];
      if (!lowers_storage || variability.nodes[i] != Variability::per_run || storage[id].type != DType::f32) continue;
      const bool narrows =
          is_view ? is_narrow(node.inputs[0])
                  : !use.output && !use.logits && !use.kept_node && !kept &&
                        (use.matrix_operand || ((rounds || follows_inputs) && use.beyond_reductions && !masks[id]));
      // A quantiser's scale, or a norm's statistics.
      const bool is_scale =
          node.op->as<DynamicQuantizeLinear>() || (id != node.outputs[0] && has_side_outputs(*node.op));
      if (narrows && !is_scale) storage[id].type = narrow;
    }
  }
  return plan;
}

}  // namespace ortx::cuda
