#include "cli/run/run_report.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/report/folding.h"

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

std::string describe_tolerance(const Comparison& comparison) {
  if (comparison.exact || comparison.elements == 0) return "";
  const Tolerance& tolerance = comparison.tolerance;
  const std::string whole =
      std::isfinite(tolerance.relative_l2) ? fmt::format(", rel L2 {:.3g}", tolerance.relative_l2) : "";
  return fmt::format(" (limits: rtol {:.3g}, atol up to {:.3g}{})", tolerance.rtol, tolerance.atol, whole);
}

std::string_view name_of(Allowance allowance) {
  return std::array{"none", "near_ties", "float32", "decisions", "sensitive", "drift"}.at(
      static_cast<size_t>(allowance));
}

void print_unchecked(const std::vector<Unchecked>& unchecked) {
  constexpr size_t kMostShown = 8;
  for (size_t i = 0; i < std::min(unchecked.size(), kMostShown); ++i)
    print_field(i == 0 ? "unchecked" : "", describe(unchecked[i]));
  if (unchecked.size() > kMostShown)
    print_field("", fmt::format("and {} more branches, which --format json lists", unchecked.size() - kMostShown));
}

Json top_json(const TopRows& rows) {
  Json entries = Json::array();
  for (size_t row = 0; row < rows.size(); ++row)
    for (const auto& [index, value, label] : rows[row])
      entries.push(
          Json::object({{"row", row}, {"index", index}, {"value", value}, {"label", label ? Json(*label) : Json()}}));
  return entries;
}

void print_check(const Check& check) {
  const Comparison& comparison = check.comparison;
  const std::string errors = describe_errors(comparison);
  print_field("", describe(check));
  if (comparison.ok()) return;
  if (!errors.empty() && !check.ties) print_field("", errors);
  if (check.ties) print_field("", describe(*check.ties));
  if (!check.cause.empty()) print_field("", "it starts " + check.cause);
}

void print_by_step(const std::vector<Doubles>& by_step) {
  constexpr size_t kMostShown = 32;
  if (by_step.size() < 2 || std::ranges::any_of(by_step, [](const Doubles& values) { return values.size() != 1; }))
    return;
  std::string line = "by step:";
  for (const Doubles& values : std::span(by_step).first(std::min(by_step.size(), kMostShown)))
    line += fmt::format(" {:.3g}", values[0]);
  print_field("", line + (by_step.size() > kMostShown ? " and more, which --format json lists" : ""));
}

void print_caches(const RunReport& report, const Fold& caches) {
  print_field("output", fmt::format("{}  {}", caches.name(),
                                    caches.joined([&](size_t i) { return describe(report.outputs[i].value); })));
  const size_t worst = worst_of(report, caches.members());
  const std::string& name = report.header.model.outputs[worst].name;
  const auto failed = std::ranges::count_if(caches.members(), [&](size_t i) { return !report.outputs[i].ok(); });
  if (failed > 0) print_field("", fmt::format("{} of them differ, and the first is {}:", failed, name));
  for (const Check& check : report.outputs[worst].checks)
    if (failed > 0)
      print_check(check);
    else
      print_field("", fmt::format("the worst of them, {}, {}", name, describe(check)));
}

void add_check(Json& json, const Check& check) {
  const Comparison& comparison = check.comparison;
  const bool measured = comparison.mismatch.empty();
  json.set("against", check.against);
  json.set("ok", check.ok());
  json.set("max_abs_error", measured ? Json(comparison.absolute.error) : Json());
  json.set("reason", describe(comparison));
  json.set("allowance", name_of(check.allowance));
  if (!check.cause.empty()) json.set("cause", check.cause);
  if (check.step) json.set("step", *check.step);
  if (!measured) return;
  json.set("max_abs_error_at", comparison.absolute.index);
  json.set("max_rel_error", comparison.relative.error);
  json.set("max_rel_error_at", comparison.relative.index);
  json.set("relative_l2_error", comparison.relative_l2);
  json.set("out_of_tolerance", comparison.out_of_tolerance);
  json.set("not_finite_on_one_side", comparison.not_finite_on_one_side);
  json.set("rtol", comparison.tolerance.rtol);
  json.set("atol", comparison.tolerance.atol);
  json.set("relative_l2_limit", comparison.tolerance.relative_l2);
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
  if (output.top) json.set("top", top_json(*output.top));
  if (!output.by_step.empty()) json.set("by_step", output.by_step);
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

bool RunReport::outputs_ok() const {
  return std::ranges::all_of(outputs, &OutputReport::ok) &&
         std::ranges::all_of(operands, &Check::ok, &OperandReport::check);
}

bool RunReport::ok() const { return outputs_ok() && !(per_node && first_with(Finding::wrong, per_node->steps)); }

std::string verdict_of(const RunReport& report) {
  if (!report.compared() && report.ok()) return "not compared: " + report.why_not_compared;
  const auto checked = std::ranges::count_if(report.outputs, [](const auto& output) { return !output.checks.empty(); });
  const auto failed = std::ranges::count_if(report.outputs, [](const auto& output) { return !output.ok(); });
  if (failed > 0) return fmt::format("FAIL: {} of {} outputs differ", failed, report.outputs.size());
  if (!report.outputs_ok()) return "FAIL: no output differs, but what a random node reads does";
  if (!report.ok()) return "FAIL: no output differs, but a kernel is wrong";
  const auto unchecked = std::ssize(report.outputs) - checked;
  return fmt::format("PASS: {} of {} outputs match{}", checked, report.outputs.size(),
                     unchecked > 0 ? fmt::format(", and {} had nothing to be compared with", unchecked) : "");
}

std::string describe(const Check& check) {
  const Comparison& comparison = check.comparison;
  std::string when;
  if (check.step)
    when = check.ok() && check.against == "reference"
               ? fmt::format(" at every step; at step {}, the worst", *check.step)
               : fmt::format(" at step {}", *check.step);
  if (!check.ok()) return fmt::format("DIFFERS from the {}{}: {}", check.against, when, describe(comparison));
  if (check.excused)
    return fmt::format("but for {}, matches the {}{}: {}",
                       check.allowance == Allowance::near_ties ? "near ties"
                       : check.allowance == Allowance::drift   ? "the graph's own 16-bit rounding"
                                                               : "values that round the other way",
                       check.against, when, describe(comparison));
  const std::string_view form = check.allowance == Allowance::float32     ? " computed in float32"
                                : check.allowance == Allowance::decisions ? " with the device's roundings and ties"
                                                                          : "";
  return fmt::format("matches the {}{}{}: {}{}", check.against, form, when, describe_errors(comparison),
                     describe_tolerance(comparison));
}

size_t worst_of(const RunReport& report, const std::vector<size_t>& outputs) {
  const auto badness = [&](size_t i) {
    std::pair<double, double> worst;  // An earlier step first, since later ones may only follow from it.
    for (const Check& check : report.outputs[i].checks)
      worst = std::max(worst, check.ok() ? std::pair{0.0, check.comparison.strain}
                                         : std::pair{1 / static_cast<double>(check.step.value_or(1)), 0.0});
    return worst;
  };
  return *std::ranges::max_element(outputs, {}, badness);
}

std::string describe(const OperandReport& operand) {
  return fmt::format("{}, which {} reads", operand.name, describe(*operand.reader));
}

// A decoder's last row is the one that predicts the next token.
Strings describe_top(const TopRows& rows) {
  constexpr size_t kRowsAtEachEnd = 4;
  Strings lines;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (row == kRowsAtEachEnd && rows.size() > 2 * kRowsAtEachEnd) {
      lines.push_back(fmt::format("{} more rows, which --format json lists", rows.size() - 2 * kRowsAtEachEnd));
      row = rows.size() - kRowsAtEachEnd;
    }
    if (rows.size() > 1) lines.push_back(fmt::format("row {}", row));
    for (const auto& [index, value, label] : rows[row])
      lines.push_back(fmt::format("{:>6}  {:>10.5g}{}", index, value, label ? "  " + *label : ""));
  }
  return lines;
}

void print_report(const RunReport& report) {
  print_header(report.header);
  const Fold caches = Fold::of_outputs(report.header.model);
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    if (caches.starts_at(i)) print_caches(report, caches);
    if (caches.has(i)) continue;
    const OutputReport& output = report.outputs[i];
    print_field("output", fmt::format("{}  {}  {}", report.header.model.outputs[i].name, describe(output.value),
                                      describe_content(output)));
    for (const std::string& line : describe_top(output.top.value_or(TopRows{}))) print_field("", line);
    print_by_step(output.by_step);
    for (const Check& check : output.checks) print_check(check);
  }
  for (const OperandReport& operand : report.operands) {
    if (operand.check.ok()) continue;
    print_field("operand", describe(operand));
    print_check(operand.check);
  }
  print_unchecked(report.unchecked);
  if (report.steps) {
    print_tokens(*report.steps);
    print_field("steps", describe_steps(*report.steps));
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

  Json operands = Json::array();
  for (const OperandReport& operand : report.operands) {
    Json item = Json::object({{"name", operand.name}, {"node", operand.reader->name}});
    add_check(item, operand.check);
    operands.push(item);
  }
  json.set("random_operands", operands);

  Json unchecked = Json::array();
  for (const Unchecked& part : report.unchecked) {
    Json item = with_nodes(Json::object({{"cause", name_of(part.cause)}}), part.nodes);
    if (!part.branch.empty()) item.set("branch", part.branch);
    unchecked.push(item);
  }
  json.set("unchecked", unchecked);

  if (report.steps) add_steps(json, *report.steps);
  json.set("compared", report.compared());
  if (report.compared() || report.per_node) json.set("ok", report.ok());
  json.set("run_ms", report.run_ms);
  if (report.reference_ms) json.set("reference_ms", *report.reference_ms);
  if (report.per_node) json.set("per_node", per_node_json(*report.per_node));
  return json;
}

}  // namespace ortx::cli
