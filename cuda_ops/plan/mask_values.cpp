#include "cuda_ops/plan/mask_values.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/graph/variability.h"
#include "engine/values/small_float.h"
#include "registry/ops/internal/folded_norm.h"
#include "registry/ops/internal/quantized.h"
#include "registry/ops/internal/quantized_attention.h"
#include "registry/ops/onnx/conv.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/resize.h"
#include "registry/ops/onnx/softmax.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/quantized/with_quantizer.h"

namespace ortx::cuda {
namespace {

// A larger constant is a table of embeddings, which would take longer to read than the plan takes to make.
constexpr int64_t kLargestMask = 1 << 22;

// Where the large numbers among a node's results can come from.
struct Sources {
  ValueIds inputs;
  double largest_constant = 0;  // Of those that it holds itself.
  bool computes = false;        // It has a GEMM, a norm or a softmax, so what it gives is an activation.
};

double largest_magnitude(const Doubles& values) {
  double largest = 0;
  for (const double value : values)
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  return largest;
}

double largest_magnitude(const Tensor& constant) {
  if (!is_float(constant.type()) || constant.size() > kLargestMask) return 0;
  return largest_magnitude(constant.to<double>());
}

Sources sources_of(const Node& node);

Sources sources_of_fused(const Graph& body, const ValueIds& inputs) {
  Sources sources;
  std::set<ValueId> reached(body.outputs.begin(), body.outputs.end());
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (!reached.contains(node->outputs[0]) || !is_float(body.type(node->outputs[0]).element)) continue;
    const Sources inner = sources_of(*node);
    reached.insert(inner.inputs.begin(), inner.inputs.end());
    sources.largest_constant = std::max(sources.largest_constant, inner.largest_constant);
    sources.computes |= inner.computes;
  }

  for (size_t i = 0; i < inputs.size(); ++i)
    if (reached.erase(body.inputs[i]) > 0) sources.inputs.push_back(inputs[i]);
  for (const ValueId id : reached)
    if (body.is_constant(id))
      sources.largest_constant = std::max(sources.largest_constant, largest_magnitude(body.tensor(id)));
  return sources;
}

Sources sources_of(const Node& node) {
  const OpPtr inner = without_quantizer(node.op);
  const Operator& op = *inner;
  if (const Graph* body = fused_body(op)) return sources_of_fused(*body, node.inputs);
  // These use a mask up, or round their operands anyway.
  if (is_attention(op) || op.as<Normalize>() || op.as<MatMul>() || is_quantized_product(op)) return {.computes = true};
  if (const auto* softmax = op.as<Softmax>(); softmax && !softmax->logarithm) return {.computes = true};
  if (op.as<FoldNorm>())
    return {.inputs = node.inputs[3] == kNoValue ? ValueIds{} : ValueIds{node.inputs[3]}};  // Its bias.

  Sources sources{.inputs = node.inputs, .computes = op.as<Conv>() || op.as<ConvTranspose>()};
  if (sources.computes) sources.inputs.erase(sources.inputs.begin(), sources.inputs.begin() + 2);  // The bias is left.
  if (const auto* pad = op.as<Pad>()) sources.largest_constant = largest_magnitude(Doubles{pad->fixed_value});
  if (const auto* resize = op.as<Resize>())
    sources.largest_constant = largest_magnitude(Doubles{resize->extrapolation_value});
  if (const auto* pointwise = op.as<Pointwise>()) {
    if (pointwise->function == "Sigmoid" || pointwise->function == "Tanh") return {.computes = true};
    // Exporters spell a missing bound as 3.4e38, and a large divisor makes a result small.
    if (pointwise->function == "Clip" || pointwise->function == "Div") sources.inputs.resize(1);
  }
  std::erase(sources.inputs, kNoValue);
  return sources;
}

// The constants that can reach an activation. The rest are weights, and are never read here.
std::vector<bool> find_constants_to_read(const Graph& graph, const std::vector<Sources>& sources) {
  const std::vector<Variability> variability = find_variability(graph).nodes;
  std::vector<bool> reaches(graph.values.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const auto passes_on = [&](ValueId id) {
      return id != kNoValue && (variability[i] == Variability::per_run || reaches[id]);
    };
    if (std::ranges::none_of(graph.nodes[i].outputs, passes_on)) continue;
    for (const ValueId id : sources[i].inputs) reaches[id] = true;
  }
  return reaches;
}

}  // namespace

std::vector<bool> find_mask_values(const Graph& graph, DType narrow) {
  const double limit = largest_finite(narrow);
  std::vector<Sources> sources;
  for (const Node& node : graph.nodes) sources.push_back(sources_of(node));
  std::vector<bool> large = find_constants_to_read(graph, sources);
  for (ValueId id = 0; id < std::ssize(large); ++id)
    large[id] = large[id] && graph.is_constant(id) && largest_magnitude(graph.tensor(id)) > limit;

  // A float32 input may be a mask too. So may what is made of such inputs alone, and the first activation that it
  // joins. The suspicion ends there, or a network that adds its input to its residual stream would never narrow.
  std::vector<bool> from_inputs(graph.values.size());
  std::vector<bool> computed(graph.values.size());
  for (const ValueId id : graph.inputs)
    from_inputs[id] = !graph.is_constant(id) && graph.type(id).element == DType::f32;
  std::vector<bool> masks(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto any_source = [&](const std::vector<bool>& property) {
      return std::ranges::any_of(sources[i].inputs, [&](ValueId id) { return property[id]; });
    };
    const bool computes = sources[i].computes || any_source(computed);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue || !is_float(graph.type(id).element)) continue;
      large[id] = sources[i].largest_constant > limit || any_source(large);
      masks[id] = large[id] || any_source(from_inputs);
      computed[id] = computes;
      from_inputs[id] = any_source(from_inputs) && !computes;
    }
  }
  return masks;
}

}  // namespace ortx::cuda
