#include "cuda_ops/plan/moment_sources.h"

#include <numeric>

#include "registry/ops/onnx/norm.h"
#include "registry/rewrites/joined_products.h"

namespace ortx::cuda {

MomentSources find_moment_sources(const Graph& graph) {
  ValueIds unreshaped(graph.values.size());
  std::iota(unreshaped.begin(), unreshaped.end(), 0);
  MomentSources sources;
  for (const Node& node : graph.nodes) {
    if (keeps_rows(graph, node)) unreshaped[node.outputs[0]] = unreshaped[node.inputs[0]];
    const auto* joined = node.op->as<JoinedProducts>();
    const bool is_folded = joined && joined->has_folded_norm;
    sources.of_node.push_back(is_folded ? unreshaped[node.inputs[0]] : kNoValue);
    if (is_folded || (node.op->as<Normalize>() && !sources.wanted.empty()))
      sources.wanted.push_back(unreshaped[node.inputs[0]]);
  }
  return sources;
}

}  // namespace ortx::cuda
