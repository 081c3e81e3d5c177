#include "cuda_ops/plan/moment_sources.h"

#include <numeric>

#include "registry/rewrites/joined_products.h"

namespace ortx::cuda {

ValueIds find_moment_sources(const Graph& graph) {
  ValueIds unreshaped(graph.values.size());
  std::iota(unreshaped.begin(), unreshaped.end(), 0);
  ValueIds sources;
  for (const Node& node : graph.nodes) {
    if (keeps_rows(graph, node)) unreshaped[node.outputs[0]] = unreshaped[node.inputs[0]];
    const auto* joined = node.op->as<JoinedProducts>();
    sources.push_back(joined && joined->has_folded_norm ? unreshaped[node.inputs[0]] : kNoValue);
  }
  return sources;
}

}  // namespace ortx::cuda
