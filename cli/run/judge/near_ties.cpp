#include "cli/run/judge/near_ties.h"

#include <cmath>

#include "engine/check/scales.h"
#include "engine/check/summary.h"
#include "session/input_uses.h"

namespace ortx::cli {

std::string_view operator_name(const Node& node) { return node.derived ? node.op->name() : node.origins.front()->op; }

std::optional<RankingNode> as_ranking(const Node& node) {
  const std::string_view op = operator_name(node);
  if (!node.origins.front()->domain.empty() || !is_one_of(op, {"TopK", "ArgMax", "ArgMin"})) return std::nullopt;
  const size_t indices = op == "TopK" ? 1 : 0;
  if (indices >= node.outputs.size() || node.outputs[indices] == kNoValue) return std::nullopt;
  return RankingNode{.indices = indices, .axis = integer_attribute(node, "axis", op == "TopK" ? -1 : 0)};
}

std::vector<std::optional<Ranking>> find_rankings(const Graph& graph) {
  std::vector<std::optional<Ranking>> of_value(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (const std::optional<RankingNode> ranking = as_ranking(node))
      of_value[node.outputs[ranking->indices]] = Ranking{node.inputs[0], ranking->axis};
    else if (is_one_of(operator_name(node), {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}) &&
             node.outputs[0] != kNoValue)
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
  const Scales scales(scores, with_kinds(tolerance, Kinds::by_size));  // A mask widens the spread, but not these.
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
    const double atol = tolerance.atol + tolerance.rms_share * std::min(spread, scales.of(0, score(expected)));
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
