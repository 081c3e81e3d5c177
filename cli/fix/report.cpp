#include "cli/fix/report.h"

#include <algorithm>

#include "cli/report/run_header.h"

namespace ortx::cli {
namespace {

using Counts = std::map<std::string, int64_t>;

std::array<std::pair<std::string_view, const Counts*>, 3> changes_of(const Rewritten& result) {
  return {{{"rewritten", &result.rewritten}, {"opened", &result.opened}, {"folded", &result.folded}}};
}

std::string describe_state(const coverage::Assessment& assessment) {
  const std::string opset = assessment.opset ? fmt::format("at opset {}, ", *assessment.opset) : "";
  if (!assessment.refusal.empty()) return fmt::format("{}it does not load: {}", opset, assessment.refusal);
  return opset + (assessment.gaps() == 0 ? "no gap" : counted(assessment.gaps(), "gap"));
}

// Each kind of gap that is left, with its nodes.
Strings describe_gaps(const coverage::Assessment& assessment) {
  const Coverage result{assessment};
  Strings lines;
  for (const NodeGroup& group : group_nodes(result))
    if (group.example->is_gap())
      lines.push_back(fmt::format("{}  [{}]", group.description(), some_names(group, false)));
  return lines;
}

void print_verification(const FixReport& report) {
  Strings inputs;
  for (size_t i = 0; i < report.inputs.size(); ++i)
    inputs.push_back(fmt::format("{} {}", report.original.inputs[i].name, ortx::describe(report.inputs[i])));
  print_field("checked",
              fmt::format("both on the reference{}{}", inputs.empty() ? "" : ", with ", fmt::join(inputs, ", ")));
  for (size_t i = 0; i < report.comparisons.size(); ++i) {
    const Comparison& comparison = report.comparisons[i];
    const std::string finding = !comparison.ok() ? "DIFFERS: " + ortx::describe(comparison)
                                : comparison.absolute.error == 0
                                    ? "identical"
                                    : fmt::format("matches, rel L2 {:.2e}", comparison.relative_l2);
    print_field("output", fmt::format("{}  {}", report.original.outputs[i].name, finding));
  }
}

}  // namespace

bool FixReport::verified() const { return std::ranges::all_of(comparisons, &Comparison::ok); }

ExitCode FixReport::exit_code() const {
  return verified() && !result.assessment.has_findings() ? ExitCode::fine : ExitCode::finding;
}

void print_report(const FixReport& report) {
  const coverage::Assessment& after = report.result.assessment;
  print_field("model", fmt::format("{}, for {}", report.path, after.runtime));
  print_field("before", describe_state(report.before));
  for (const auto& [label, counts] : changes_of(report.result)) {
    Strings parts;
    for (const auto& [op, count] : *counts) parts.push_back(fmt::format("{} {}", count, op));
    if (!parts.empty()) print_field(label, fmt::to_string(fmt::join(parts, ", ")));
  }
  print_field("after", describe_state(after));
  for (const std::string& line : describe_gaps(after)) print_field("", line);
  if (after.has_findings() && !report.obstacles.empty()) print_field("", report.obstacles.front());
  for (const std::string& note : after.notes) print_field("note", note);
  print_verification(report);
  print_field("wrote", report.written.empty() ? "nothing, since the two models differ"
                                              : fmt::to_string(fmt::join(report.written, " and ")));
}

Json report_json(const FixReport& report) {
  const coverage::Assessment& after = report.result.assessment;
  Json json = Json::object({{"model", report.path},
                            {"runtime", after.runtime},
                            {"opset_before", report.before.opset ? Json(*report.before.opset) : Json()},
                            {"opset_after", after.opset ? Json(*after.opset) : Json()},
                            {"gaps_before", report.before.gaps()},
                            {"gaps_after", after.gaps()},
                            {"loads_before", report.before.refusal.empty()},
                            {"loads_after", after.refusal.empty()},
                            {"verified", report.verified()},
                            {"written", report.written},
                            {"gaps_left", describe_gaps(after)},
                            {"obstacles", report.obstacles}});
  for (const auto& [key, counts] : changes_of(report.result)) {
    Json by_operator = Json::object();
    for (const auto& [op, count] : *counts) by_operator.set(op, count);
    json.set(key, by_operator);
  }
  Json outputs = Json::array();
  for (size_t i = 0; i < report.comparisons.size(); ++i) {
    const Comparison& comparison = report.comparisons[i];
    outputs.push(
        Json::object({{"name", report.original.outputs[i].name},
                      {"ok", comparison.ok()},
                      {"relative_l2_error", comparison.mismatch.empty() ? Json(comparison.relative_l2) : Json()},
                      {"reason", ortx::describe(comparison)}}));
  }
  json.set("outputs", outputs);
  return json;
}

}  // namespace ortx::cli
