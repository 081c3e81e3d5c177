#include "cli/run/judge/float32_form.h"

#include <algorithm>
#include <map>

#include "engine/check/compare.h"
#include "engine/check/summary.h"
#include "engine/graph/reference.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/widen_halves.h"

namespace ortx::cli {
namespace {

// Enough of a node's first result to tell whether two runs agree on it, without holding every activation.
struct Digest {
  int64_t not_finite = 0;
  Tensor sample;
};

std::map<const Origin*, Digest> digest_run(const Graph& graph, const Values& inputs) {
  constexpr int64_t kMostSamples = 4093;  // A prime, so that the samples seldom fall in one column.
  std::map<const Origin*, Digest> digests;
  run_reference(graph, inputs, [&](const Graph& owner, const Node& node, const Values&, const Values& outputs) {
    if (&owner != &graph || node.derived || outputs.empty() || !outputs[0].is_tensor()) return;
    const Tensor& result = outputs[0].tensor();
    if (!is_float(result.type())) return;
    Doubles sample(std::min<int64_t>(result.size(), kMostSamples));
    for (int64_t i = 0; i < std::ssize(sample); ++i)
      sample[i] = result.at<double>(i * result.size() / std::ssize(sample));
    digests[node.origins.front().get()] = {.not_finite = summarize(result).not_finite,
                                           .sample = Tensor::of(DType::f32, {std::ssize(sample)}, sample)};
  });
  return digests;
}

}  // namespace

Tensors run_step_in_float32(const Operator& op, const Inputs& inputs, const Types& output_types) {
  const Graph* fused = fused_body(op);
  if (!fused && op.traits().has_reference) return run_reference(op, inputs, output_types);
  const Graph wide = widen_halves(fused ? *fused : op.decompose(inputs, output_types));
  Tensors outputs;
  for (const Value& value : run_reference(wide, Values(inputs.all().begin(), inputs.all().end())))
    outputs.push_back(value.is_tensor() ? value.tensor() : Tensor{});
  outputs.resize(output_types.size());
  return outputs;
}

std::string explain_parting(const Graph& graph, const Values& inputs) {
  const std::map<const Origin*, Digest> written = digest_run(graph, inputs);
  const std::map<const Origin*, Digest> wide = digest_run(widen_halves(graph), inputs);
  const std::vector<DType> arithmetic = coarsest_arithmetic(graph, Precision::model);

  for (const Node& node : graph.nodes) {
    const Origin* origin = node.origins.front().get();
    if (!written.contains(origin) || !wide.contains(origin)) continue;
    const DType type = arithmetic[node.outputs[0]];
    if (!is_half(type)) continue;
    if (written.at(origin).not_finite > wide.at(origin).not_finite)
      return fmt::format("{} overflows {}", describe(node), type);
    const Tolerance tolerance = with_kinds(tolerance_of(type), Kinds::by_size);
    if (compare_values(written.at(origin).sample, wide.at(origin).sample, tolerance).ok()) continue;

    const auto source = std::ranges::find_if(graph.nodes, [&](const Node& other) {
      return !node.inputs.empty() && std::ranges::count(other.outputs, node.inputs[0]) > 0;
    });
    if (source == graph.nodes.end()) return fmt::format("{} loses its accuracy in {}", describe(node), type);
    return fmt::format("{} needs digits that {} rounds away in {}", describe(node), describe(*source), type);
  }
  return "rounding to 16 bits builds up along the graph";
}

}  // namespace ortx::cli
