// ortx run: runs a model once, and compares every output with the CPU reference.
#include "cli/run/run.h"

#include "cli/common/load_model.h"
#include "cli/common/stopwatch.h"
#include "cli/report/terminal.h"
#include "cli/run/per_node/save_failure.h"
#include "cli/run/run_report.h"
#include "cli/run/save_outputs.h"
#include "engine/check/shared_draws.h"
#include "engine/graph/reference.h"
#include "engine/support/parse.h"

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
  const std::vector<std::optional<Ranking>> rankings = find_rankings(graph);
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
      check.excused = is_lowered(report.header.precision) && check.ties->near == check.ties->differing;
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

// `graph` is the one that just ran.
PerNode check_each_kernel(const RunReport& report, const std::shared_ptr<const Graph>& graph,
                          const Tolerance& tolerance, const RunOptions& options) {
  const RunHeader& header = report.header;
  const auto show = [](int64_t step) { Progress::show(fmt::format("checking step {}", step)); };
  PerNode result = diagnose_steps(inspect(graph, header.device, options.device.plan, header.feed.inputs,
                                          {tolerance, options.rtol, options.atol, show}),
                                  report.outputs_ok());
  if (options.save_failure.empty()) return result;
  Progress::show("saving the step");
  if (result.culprit == Culprit::kernel || result.culprit == Culprit::overflow)
    result.saved = with_context([] { return "--save-failure"; },
                                [&] {
                                  return save_failure(result.steps[*result.blamed], header.model, header.feed.inputs,
                                                      header.device, options);
                                });
  else
    print_note("--save-failure: no step is wrong, so nothing was saved");
  return result;
}

RunReport run_and_compare(const RunOptions& options) {
  const bool asks_for_steps = options.per_node || !options.save_failure.empty();
  if (asks_for_steps && options.no_compare) throw ModelError("--no-compare contradicts --per-node and --save-failure");
  if (!options.save_failure.empty())
    with_context([] { return "--save-failure"; }, [&] { check_failure_folder(user_path(options.save_failure)); });
  const Progress progress("reading the model");
  RunReport report{.header = {options.model, load_model(options.model, options.import)}};
  RunHeader& header = report.header;
  const Model& model = header.model;
  check_kept_names(*model.graph, options.device.plan.keep_fp32);
  header.device = choose_device(options.device);
  header.precision = precision_on(header.device.get(), options.device.plan);
  const bool uses_reference = header.device && !options.no_compare;
  const std::shared_ptr<const Graph> computed = graph_to_run(model, options.device.plan.precision);
  SharedDraws draws = uses_reference ? share_draws(*computed) : SharedDraws{};

  Progress::show(header.device ? "planning, compiling and running" : "running the reference");
  const std::shared_ptr<const Graph> graph =
      uses_reference ? std::make_shared<Graph>(std::move(draws.drawing)) : computed;
  Session session(graph, header.device, options.device.plan);
  Values results;
  header.feed = feed_model(model, options.inputs, [&](const Values& inputs) {
    const Stopwatch stopwatch;
    results = session.run(inputs);
    report.run_ms = stopwatch.milliseconds();
  });
  header.stats = session.stats();
  warn_of_placement(header.stats, options.device);
  for (size_t i = 0; i < model.outputs.size(); ++i)
    report.outputs.push_back(inspect_output(model.outputs[i], results[i]));
  if (!options.save.empty())
    with_context([&] { return "--save " + options.save; },
                 [&] { save_outputs(user_path(options.save), model.outputs, results); });

  report.why_not_compared = options.no_compare ? "--no-compare"
                            : header.device    ? "the model has no outputs"
                                               : "only the reference ran, and no --data gave expected outputs";
  const Tolerance tolerance = overridden(default_tolerance(*computed, header.precision), options.rtol, options.atol);
  for (const auto& node : draws.nodes)
    print_note(fmt::format("{} is random: the reference takes its result from the device", describe(*node)));
  std::vector<Truth> truths;
  if (uses_reference)
    truths = ask_reference(report, std::move(draws.following), std::span(results).subspan(model.outputs.size()));
  if (!options.no_compare) check_outputs(report, truths, tolerance);
  if (uses_reference && (asks_for_steps || options.format == Format::html))
    report.per_node = check_each_kernel(report, graph, tolerance, options);
  else if (asks_for_steps)
    print_warning("there are no kernels to check: only the reference ran");
  return report;
}

}  // namespace

ExitCode run_command(const RunOptions& options) {
  const RunReport report = run_and_compare(options);
  if (options.format == Format::json)
    print_json(report_json(report));
  else if (options.format == Format::html)
    print_html(report);
  else
    print_report(report);
  return report.ok() ? ExitCode::fine : ExitCode::finding;
}

}  // namespace ortx::cli
