#include "cli/run/near_ties.h"

#include <cmath>

#include "cli/inputs/uses.h"
#include "engine/check/summary.h"

namespace ortx::cli {

std::vector<std::optional<Ranking>> find_rankings(const Graph& graph) {
  std::vector<std::optional<Ranking>> of_value(graph.values.size());
  for (const Node& node : graph.nodes) {
    const Origin& origin = *node.origins.front();
    const std::string_view op = node.derived ? node.op->name() : origin.op;
    const bool is_top_k = op == "TopK";
    const size_t indices = is_top_k ? 1 : 0;
    if (!origin.domain.empty() || indices >= node.outputs.size() || node.outputs[indices] == kNoValue) continue;
    if (is_top_k || op == "ArgMax" || op == "ArgMin")
      of_value[node.outputs[indices]] = Ranking{node.inputs[0], integer_attribute(node, "axis", is_top_k ? -1 : 0)};
    else if (is_one_of(op, {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}))
      of_value[node.outputs[0]] = of_value[node.inputs[0]];
  }
  std::vector<std::optional<Ranking>> rankings;
  rankings.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) rankings.push_back(of_value[id]);
  return rankings;
}

Ties count_ties(const Tensor& actual, const Tensor& expected, const Tensor& scores, int64_t axis,
                const Tolerance& tolerance) {
  Ties ties;
  if (actual.size() == 0) return ties;
  const Rows rows = rows_along(scores.shape(), normalize_axis(axis, scores.rank()));
  const int64_t kept = actual.size() / rows.count();
  // Scores often lie close together far from zero, where the tolerance of an output would call any two a tie. So this
  // takes their spread in place of their RMS, and a relative part of only a few units in the last place.
  const Summary summary = summarize(scores);
  const double spread = std::sqrt(std::max(0.0, summary.rms * summary.rms - summary.mean * summary.mean));
  const double atol = tolerance.atol + tolerance.rms_share * spread;
  const double rtol = tolerance.rtol / 8;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (actual.at<int64_t>(i) == expected.at<int64_t>(i)) continue;
    ++ties.differing;
    const int64_t start = rows.start(i / (kept * rows.inner) * rows.inner + i % rows.inner);
    const auto score = [&](const Tensor& indices) {
      const auto index = indices.at<int64_t>(i);
      return index >= 0 && index < rows.length ? scores.at<double>(start + index * rows.inner) : std::nan("");
    };
    const double gap = std::abs(score(actual) - score(expected));
    if (gap <= atol + rtol * std::abs(score(expected))) ++ties.near;
    if (std::isnan(gap) || gap > ties.largest_gap) ties.largest_gap = gap;
  }
  return ties;
}

std::string describe(const Ties& ties) {
  if (ties.near == ties.differing)
    return fmt::format("every differing index is a near tie: the scores are at most {:.3g} apart", ties.largest_gap);
  return fmt::format("{} of the {} differing indices are not near ties: the scores are up to {:.3g} apart",
                     ties.differing - ties.near, ties.differing, ties.largest_gap);
}

}  // namespace ortx::cli
