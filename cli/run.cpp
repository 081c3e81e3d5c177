// ortx run: runs a model once, and compares every output with the CPU reference.
#include "cli/run.h"

#include "cli/flags.h"
#include "cli/load_model.h"
#include "cli/report/run_report.h"
#include "cli/report/save_outputs.h"
#include "cli/report/terminal.h"
#include "cli/stopwatch.h"
#include "engine/check/shared_draws.h"
#include "engine/graph/reference.h"

namespace ortx::cli {
namespace {

// What the reference makes of one output.
struct Truth {
  Value value;
  std::optional<Ranking> ranking;
  Value scores;  // Those that the output ranks, if it does.
};

// `graph` takes the device's random draws after the model's inputs.
std::vector<Truth> ask_reference(RunReport& report, Graph graph, std::span<const Value> draws) {
  Values inputs = report.header.feed.inputs;
  inputs.insert(inputs.end(), draws.begin(), draws.end());
  const std::vector<std::optional<Ranking>> rankings = find_rankings(*report.header.model.graph);
  for (const std::optional<Ranking>& ranking : rankings) graph.outputs.push_back(ranking ? ranking->scores : kNoValue);

  const Progress progress("running the reference");
  const Stopwatch stopwatch;
  const Values values = with_context([] { return "the reference"; }, [&] { return run_reference(graph, inputs); });
  report.reference_ms = stopwatch.milliseconds();

  std::vector<Truth> truths;
  for (size_t i = 0; i < rankings.size(); ++i) truths.push_back({values[i], rankings[i], values[rankings.size() + i]});
  return truths;
}

// `truths` is empty if the reference did not run.
void check_outputs(RunReport& report, const std::vector<Truth>& truths, const Tolerance& tolerance) {
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    OutputReport& output = report.outputs[i];
    const auto check_against = [&](std::string_view source, const Value& expected) {
      Check& check = output.checks.emplace_back(source, compare_values(output.value, expected, tolerance));
      if (truths.empty() || !truths[i].ranking || check.comparison.out_of_tolerance == 0) return;
      const auto& [value, ranking, scores] = truths[i];
      if (value.tensor().size() != expected.tensor().size()) return;
      check.ties = count_ties(output.value.tensor(), expected.tensor(), scores.tensor(), ranking->axis, tolerance);
      check.excused = report.header.precision != Precision::model && check.ties->near == check.ties->differing;
    };
    if (!truths.empty()) check_against("reference", truths[i].value);
    if (const std::optional<Value>& expected = report.header.feed.expected[i]) check_against("data", *expected);
  }
}

// Agreement on such an output says little.
OutputReport inspect_output(const Port& port, const Value& value) {
  if (!value.is_tensor() || port.type.element == DType::string) return {value};
  const Summary summary = summarize(value.tensor());
  if (summary.not_finite > 0)
    print_warning(fmt::format("output \"{}\" has {} NaN or infinite elements", port.name, summary.not_finite));
  else if (summary.finite > 1 && summary.min == summary.max)
    print_warning(fmt::format("output \"{}\" is constant: every element is {:.7g}", port.name, summary.min));
  else if (summary.finite == 0)
    print_warning(fmt::format("output \"{}\" is empty", port.name));
  return {value, summary};
}

RunReport run_and_compare(const RunOptions& options) {
  const Progress progress("reading the model");
  RunReport report{.header = {options.model, load_model(options.model, options.import), choose_device(options.device)}};
  RunHeader& header = report.header;
  const Model& model = header.model;
  header.precision = precision_on(header.device.get(), options.device.plan);
  const bool uses_reference = header.device && !options.no_compare;
  SharedDraws draws = uses_reference ? share_draws(*model.graph) : SharedDraws{};

  Progress::show(header.device ? "planning, compiling and running" : "running the reference");
  Session session(uses_reference ? std::make_shared<Graph>(std::move(draws.drawing)) : model.graph, header.device,
                  options.device.plan);
  Values results;
  header.feed = feed_model(model, options.inputs, [&](const Values& inputs) {
    const Stopwatch stopwatch;
    results = session.run(inputs);
    report.run_ms = stopwatch.milliseconds();
  });
  report.kernels = session.stats().launches;
  header.cpu_fallback = report_fallbacks(session.stats());
  for (size_t i = 0; i < model.outputs.size(); ++i)
    report.outputs.push_back(inspect_output(model.outputs[i], results[i]));
  if (!options.save.empty())
    with_context([&] { return "--save " + options.save; },
                 [&] { save_outputs(user_path(options.save), model.outputs, results); });

  report.why_not_compared = options.no_compare ? "--no-compare"
                            : header.device    ? "the model has no outputs"
                                               : "only the reference ran, and no --data gave expected outputs";
  const Tolerance tolerance = overridden(default_tolerance(*model.graph, header.precision), options.rtol, options.atol);
  for (const auto& node : draws.nodes)
    print_note(fmt::format("{} is random: the reference takes its result from the device", describe(*node)));
  std::vector<Truth> truths;
  if (uses_reference)
    truths = ask_reference(report, std::move(draws.following), std::span(results).subspan(model.outputs.size()));
  if (!options.no_compare) check_outputs(report, truths, tolerance);
  return report;
}

}  // namespace

ExitCode run_command(const RunOptions& options) {
  const RunReport report = run_and_compare(options);
  if (options.format == Format::json)
    print_json(report_json(report));
  else
    print_report(report);
  return report.ok() ? ExitCode::fine : ExitCode::finding;
}

}  // namespace ortx::cli
