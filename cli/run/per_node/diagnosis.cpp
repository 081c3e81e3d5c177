#include "cli/run/per_node/diagnosis.h"

#include <algorithm>

#include "cli/report/run_header.h"
#include "cli/report/terminal.h"

namespace ortx::cli {
namespace {

std::string_view name_of(Culprit culprit) {
  return std::array{"none", "kernel", "overflow", "drift", "elsewhere"}.at(static_cast<size_t>(culprit));
}

std::string locate(const InspectedStep& step) {
  return describe_nodes(step.origins) +
         (step.runs > 1 ? fmt::format(", on run {} of {}", step.worst_run + 1, step.runs) : "");
}

Strings explain_overflow(const InspectedStep& step) {
  return {fmt::format("a value first overflows fp16 at {}: it reaches {:.4g}, and fp16 ends at 65504", locate(step),
                      step.verdict.largest),
          fmt::format("hold it in float32 with --keep-fp32 {}, or use --precision bf16", step.origins.front()->name)};
}

Strings explain_drift(const std::vector<InspectedStep>& steps, const InspectedStep& first) {
  const auto growth = [&](const InspectedStep& step) {
    return step.drift - (&step == steps.data() ? 0 : (&step - 1)->drift);
  };
  const InspectedStep& steepest = *std::ranges::max_element(steps, {}, growth);
  return {"no kernel is wrong: rounding errors build up along the graph",
          fmt::format("they first pass the tolerance at {}, and grow most at {}", describe_nodes(first.origins),
                      describe_nodes(steepest.origins))};
}

}  // namespace

std::string_view name_of(Finding finding) {
  return std::array{"right", "sensitive", "unchecked", "overflow", "wrong"}.at(static_cast<size_t>(finding));
}

PerNode diagnose_steps(std::vector<InspectedStep> steps, bool outputs_match) {
  PerNode report{std::move(steps)};
  const auto blame = [&](Culprit culprit, const InspectedStep* step, Strings explanation) {
    report.culprit = culprit;
    if (step) report.blamed = step - report.steps.data();
    report.explanation = std::move(explanation);
  };
  const InspectedStep* wrong = first_with(Finding::wrong, report.steps);
  const InspectedStep* overflow = first_with(Finding::overflow, report.steps);
  const auto drifted = std::ranges::find_if(report.steps, &InspectedStep::drifted);
  const auto checked =
      std::ranges::count_if(report.steps, [](const auto& step) { return step.verdict.finding != Finding::unchecked; });
  if (wrong)
    blame(Culprit::kernel, wrong,
          {fmt::format("the first wrong kernel is {}, for {}", fmt::join(wrong->kernels, " + "), locate(*wrong)),
           "on its own inputs, " + describe(wrong->verdict.comparison)});
  else if (overflow)
    blame(Culprit::overflow, overflow, explain_overflow(*overflow));
  else if (outputs_match)
    report.explanation = {checked == 0 ? "no kernel could be checked"
                                       : fmt::format("none of {} checked steps is wrong on its own inputs", checked)};
  else if (drifted != report.steps.end())
    blame(Culprit::drift, &*drifted, explain_drift(report.steps, *drifted));
  else
    blame(Culprit::elsewhere, nullptr,
          {"no kernel is wrong, and errors do not build up",
           "what is left is the expected data, a rewrite of the graph, or kernels that overlap in time"});
  return report;
}

std::string describe_saved(const SavedCase& saved) {
  return fmt::format("{}: {}", saved.reproduces ? "this fails in the same way" : "but cut out of the model, it passes",
                     saved.command);
}

void print_per_node(const PerNode& report) {
  print_line("");
  print_line("{:>6} {:>9} {:>9}  {:<9}  {}", "step", "own error", "drift", "finding", "nodes");
  for (size_t i = 0; i < report.steps.size(); ++i) {
    const InspectedStep& step = report.steps[i];
    print_line("{:>6} {:>9.1e} {:>9.1e}  {:<9}  {}{}", i, step.verdict.comparison.relative_l2, step.drift,
               name_of(step.verdict.finding), describe_nodes(step.origins),
               step.runs > 1 ? fmt::format(", {} times", step.runs) : "");
  }
  print_line("");
  for (const std::string& line : report.explanation)
    print_field(&line == report.explanation.data() ? "per node" : "", line);
  if (!report.saved) return;
  print_field("saved", report.saved->folder);
  print_field("", describe_saved(*report.saved));
}

Json per_node_json(const PerNode& report) {
  Json steps = Json::array();
  for (const InspectedStep& step : report.steps) {
    const Comparison& comparison = step.verdict.comparison;
    steps.push(with_nodes(Json::object({{"kernels", step.kernels},
                                        {"finding", name_of(step.verdict.finding)},
                                        {"reason", describe(comparison)},
                                        {"runs", step.runs},
                                        {"worst_run", step.worst_run},
                                        {"max_abs_error", comparison.absolute.error},
                                        {"relative_l2_error", comparison.relative_l2},
                                        {"relative_l2_limit", comparison.tolerance.relative_l2},
                                        {"drift", step.drift}}),
                          step.origins));
  }
  Json json = Json::object({{"cause", name_of(report.culprit)},
                            {"first_step", report.blamed ? Json(*report.blamed) : Json()},
                            {"explanation", report.explanation},
                            {"steps", steps}});
  if (const std::optional<SavedCase>& saved = report.saved)
    json.set("saved_case",
             Json::object({{"folder", saved->folder}, {"command", saved->command}, {"reproduces", saved->reproduces}}));
  return json;
}

}  // namespace ortx::cli
