#include "cli/run/run_report.h"

#include <algorithm>
#include <cmath>

namespace ortx::cli {
namespace {

constexpr int64_t kMostElementsShown = 8;

std::string describe_content(const OutputReport& output) {
  if (!output.value.is_tensor()) return "";
  const Tensor& tensor = output.value.tensor();
  if (output.summary && tensor.size() > kMostElementsShown) {
    const Summary& summary = *output.summary;
    if (summary.finite == 0) return "nothing finite";
    return fmt::format("min {:.4g}, max {:.4g}, mean {:.4g}, RMS {:.4g}", summary.min, summary.max, summary.mean,
                       summary.rms);
  }
  Strings elements;
  for (int64_t i = 0; i < std::min<int64_t>(tensor.size(), kMostElementsShown); ++i)
    elements.push_back(describe_element(tensor, i));
  return fmt::format("[{}{}]", fmt::join(elements, ", "), tensor.size() > kMostElementsShown ? ", ..." : "");
}

std::string describe_errors(const Comparison& comparison) {
  if (comparison.absolute.error == 0) return comparison.ok() ? "identical" : "";
  std::string text =
      fmt::format("max abs error {:.2e} at {}", comparison.absolute.error, describe(comparison.absolute.index));
  if (comparison.exact) return text;
  if (comparison.relative.error > 0)
    text += fmt::format(", max rel {:.2e} at {}", comparison.relative.error, describe(comparison.relative.index));
  return text + fmt::format(", rel L2 {:.2e}", comparison.relative_l2);
}

void print_check(const Check& check) {
  const Comparison& comparison = check.comparison;
  const std::string errors = describe_errors(comparison);
  print_field("", describe(check));
  if (comparison.ok()) return;
  if (!errors.empty() && !check.ties) print_field("", errors);
  if (check.ties) print_field("", describe(*check.ties));
}

void add_check(Json& json, const Check& check) {
  const Comparison& comparison = check.comparison;
  const bool measured = comparison.mismatch.empty();
  json.set("against", check.against);
  json.set("ok", check.ok());
  json.set("max_abs_error", measured ? Json(comparison.absolute.error) : Json());
  json.set("reason", describe(comparison));
  if (!measured) return;
  json.set("max_abs_error_at", comparison.absolute.index);
  json.set("max_rel_error", comparison.relative.error);
  json.set("max_rel_error_at", comparison.relative.index);
  json.set("relative_l2_error", comparison.relative_l2);
  json.set("out_of_tolerance", comparison.out_of_tolerance);
  json.set("not_finite_on_one_side", comparison.not_finite_on_one_side);
  json.set("rtol", comparison.tolerance.rtol);
  json.set("atol", comparison.tolerance.atol);
  if (check.ties) json.set("near_ties", check.ties->near);
}

Json output_json(const Port& port, const OutputReport& output) {
  Json json = port_json(port, output.value);
  if (const std::optional<Summary>& summary = output.summary) {
    json.set("not_finite", summary->not_finite);
    if (summary->finite > 0)
      for (const auto& [key, figure] :
           {std::pair{"min", summary->min}, {"max", summary->max}, {"mean", summary->mean}, {"rms", summary->rms}})
        json.set(key, figure);
  }
  if (output.checks.empty()) return json;
  // The output's own keys hold its first failed check, or else its first.
  const auto failed = std::ranges::find_if_not(output.checks, &Check::ok);
  add_check(json, failed != output.checks.end() ? *failed : output.checks.front());
  Json checks = Json::array();
  for (const Check& check : output.checks) {
    Json item = Json::object();
    add_check(item, check);
    checks.push(item);
  }
  json.set("checks", checks);
  return json;
}

}  // namespace

bool OutputReport::ok() const { return std::ranges::all_of(checks, &Check::ok); }

bool RunReport::compared() const {
  return std::ranges::any_of(outputs, [](const OutputReport& output) { return !output.checks.empty(); });
}

bool RunReport::outputs_ok() const { return std::ranges::all_of(outputs, &OutputReport::ok); }

bool RunReport::ok() const { return outputs_ok() && !(per_node && first_with(Finding::wrong, per_node->steps)); }

std::string verdict_of(const RunReport& report) {
  if (!report.compared() && report.ok()) return "not compared: " + report.why_not_compared;
  const auto checked = std::ranges::count_if(report.outputs, [](const auto& output) { return !output.checks.empty(); });
  const auto failed = std::ranges::count_if(report.outputs, [](const auto& output) { return !output.ok(); });
  if (failed > 0) return fmt::format("FAIL: {} of {} outputs differ", failed, report.outputs.size());
  if (!report.ok()) return "FAIL: no output differs, but a kernel is wrong";
  const auto unchecked = std::ssize(report.outputs) - checked;
  return fmt::format("PASS: {} of {} outputs match{}", checked, report.outputs.size(),
                     unchecked > 0 ? fmt::format(", and {} had nothing to be compared with", unchecked) : "");
}

std::string describe(const Check& check) {
  if (check.comparison.ok()) return fmt::format("matches the {}: {}", check.against, describe_errors(check.comparison));
  return fmt::format("{} the {}: {}", check.excused ? "but for near ties, matches" : "DIFFERS from", check.against,
                     describe(check.comparison));
}

void print_report(const RunReport& report) {
  print_header(report.header);
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    const OutputReport& output = report.outputs[i];
    print_field("output", fmt::format("{}  {}  {}", report.header.model.outputs[i].name, describe(output.value),
                                      describe_content(output)));
    for (const Check& check : output.checks) print_check(check);
  }
  std::string time = fmt::format("{:.1f} ms", report.run_ms);
  if (report.header.device) time += " for a first run, with planning";
  if (report.reference_ms) time += fmt::format("; the reference took {:.1f} ms", *report.reference_ms);
  print_field("time", time);
  if (report.per_node) print_per_node(*report.per_node);
  print_field("verdict", verdict_of(report));
}

Json report_json(const RunReport& report) {
  Json json = header_json(report.header);
  Json outputs = Json::array();
  for (size_t i = 0; i < report.outputs.size(); ++i)
    outputs.push(output_json(report.header.model.outputs[i], report.outputs[i]));
  json.set("outputs", outputs);
  json.set("compared", report.compared());
  if (report.compared() || report.per_node) json.set("ok", report.ok());
  json.set("run_ms", report.run_ms);
  if (report.reference_ms) json.set("reference_ms", *report.reference_ms);
  if (report.per_node) json.set("per_node", per_node_json(*report.per_node));
  return json;
}

}  // namespace ortx::cli
