#include "cli/coverage/baseline.h"

#include <algorithm>

#include "cli/report/json.h"

namespace ortx::cli {
namespace {

std::string gap_key(std::string_view status, std::string_view domain, std::string_view op) {
  return fmt::format("{} {}", status, qualified_name(domain, op));
}

std::string model_key(const std::string& path) {
  return std::filesystem::absolute(path.empty() ? "." : path).lexically_normal().string();
}

EarlierResult read_result(const Json& json) {
  EarlierResult result{json.get<std::string>("runtime", ""), json.has("refusal")};
  for (const Json& node : json.at("nodes").items()) {
    const auto status = node.get<std::string>("status");
    if ((status == "cpu" || status == "unsupported") &&
        node.get<std::string>("cause", "") != format_as(coverage::Cause::function_inlined))
      result.gaps[gap_key(status, node.get<std::string>("domain"), node.get<std::string>("op"))].insert(
          node.get<std::string>("name"));
  }
  return result;
}

// Exporters rename nodes freely, so a gap is old if its name is, or else if one of its operator has vanished.
void mark_old_gaps(EarlierResult earlier, Coverage& result) {
  result.refusal_is_old = earlier.refused;
  for (const bool by_name : {true, false})
    for (size_t i = 0; i < result.nodes.size(); ++i) {
      const coverage::Placement& node = result.nodes[i];
      if (!node.is_gap() || result.old_gaps.contains(i)) continue;
      auto& names = earlier.gaps[gap_key(format_as(node.status), node.node->domain, node.node->op)];
      const auto match = by_name ? names.find(node.node->name) : names.begin();
      if (match == names.end()) continue;
      names.erase(match);
      result.old_gaps.insert(i);
    }
}

}  // namespace

Baseline read_baseline(const std::filesystem::path& path) {
  const auto read = [&] {
    Baseline baseline;
    for (const Json& model : Json::read(path).at("models").items()) {
      std::vector<EarlierResult>& results = baseline[model_key(model.get<std::string>("path"))];
      results.push_back(read_result(model));
      if (model.has("others"))
        std::ranges::transform(model.at("others").items(), std::back_inserter(results), read_result);
    }
    return baseline;
  };
  return with_context(
      [&] { return fmt::format("--baseline: {}: not a report of ortx coverage --format json", path.string()); }, read);
}

void apply_baseline(const Baseline& baseline, CoverageReport& report) {
  const bool one_each = baseline.size() == 1 && report.models.size() == 1 && !report.shard;
  for (ModelCoverage& model : report.models) {
    const auto earlier = one_each ? baseline.begin() : baseline.find(model_key(model.path));
    for (Coverage& result : model.results) {
      result.has_baseline = true;
      if (earlier == baseline.end()) continue;
      // A runtime that the baseline lacks is an upgrade of its first.
      const auto same = std::ranges::find(earlier->second, result.runtime, &EarlierResult::runtime);
      mark_old_gaps(same != earlier->second.end() ? *same : earlier->second.front(), result);
    }
  }
}

}  // namespace ortx::cli
