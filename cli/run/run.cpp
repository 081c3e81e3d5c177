// ortx run: runs a model once, and compares every output with the CPU reference.
#include "cli/run/run.h"

#include <utility>

#include "cli/common/load_model.h"
#include "cli/common/stopwatch.h"
#include "cli/report/folding.h"
#include "cli/report/terminal.h"
#include "cli/run/judge/judge.h"
#include "cli/run/per_node/save_failure.h"
#include "cli/run/run_report.h"
#include "cli/run/save_outputs.h"
#include "cli/run/steps/run_steps.h"
#include "engine/check/shared_draws.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

constexpr int kUsualTop = 5;

// Agreement on such an output says little.
void warn_if_dull(const Port& port, const Summary& summary) {
  if (summary.not_finite > 0)
    print_warning(fmt::format("output \"{}\" has {} NaN or infinite elements", port.name, summary.not_finite));
  else if (summary.finite > 1 && summary.min == summary.max)
    print_warning(fmt::format("output \"{}\" is constant: every element is {:.7g}", port.name, summary.min));
  else if (summary.finite == 0)
    print_warning(fmt::format("output \"{}\" is empty", port.name));
}

void take_outputs(RunReport& report, const Values& results) {
  const Model& model = report.header.model;
  const Fold caches = Fold::of_outputs(model);
  bool has_warned_of_caches = false;
  report.outputs.resize(model.outputs.size());
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    OutputReport& output = report.outputs[i];
    output.value = results[i];
    if (!output.value.is_tensor() || model.outputs[i].type.element == DType::string) continue;
    output.summary = summarize(output.value.tensor());
    // A cache may well be empty or all zeros.
    if (!caches.has(i) || (output.summary->not_finite > 0 && !std::exchange(has_warned_of_caches, true)))
      warn_if_dull(model.outputs[i], *output.summary);
  }
}

// `graph` is the one that just ran.
PerNode check_each_kernel(const RunReport& report, const std::shared_ptr<const Graph>& graph, const Values& inputs,
                          const RunOptions& options) {
  const RunHeader& header = report.header;
  PerNode result = diagnose_steps(inspect_kernels(header, graph, inputs, options), report.outputs_ok());
  if (options.save_failure.empty()) return result;
  Progress::show("saving the step");
  if (result.culprit == Culprit::kernel || result.culprit == Culprit::overflow)
    result.saved = with_context(
        [] { return "--save-failure"; },
        [&] { return save_failure(result.steps[*result.blamed], header.model, inputs, header.device, options); });
  else
    print_note("--save-failure: no step is wrong, so nothing was saved");
  return result;
}

Outcome run_once(RunReport& report, const std::shared_ptr<const Graph>& graph, const RunOptions& options) {
  RunHeader& header = report.header;
  Session session(graph, header.device, options.device.plan);
  Values results;
  header.feed = feed_model(header.model, options.inputs, [&](const Values& inputs) {
    const Stopwatch stopwatch;
    results = session.run(inputs);
    report.run_ms = stopwatch.milliseconds();
  });
  header.stats = session.stats();
  return {results, header.feed.inputs};
}

RunReport run_and_compare(const RunOptions& options) {
  const bool asks_for_steps = options.per_node || !options.save_failure.empty();
  if (asks_for_steps && options.no_compare) throw ModelError("--no-compare contradicts --per-node and --save-failure");
  if (!options.save_failure.empty())
    with_context([] { return "--save-failure"; }, [&] { check_failure_folder(user_path(options.save_failure)); });
  const auto in_labels = [&] { return "--labels " + options.labels; };
  Strings labels;
  if (!options.labels.empty()) labels = with_context(in_labels, [&] { return read_labels(user_path(options.labels)); });

  const Progress progress("reading the model");
  RunReport report{.header = {options.model, load_model(options.model, options.import)}};
  RunHeader& header = report.header;
  const Model& model = header.model;
  check_kept_names(*model.graph, options.device.plan.keep_fp32);
  header.device = choose_device(options.device);
  header.precision = precision_on(header.device.get(), options.device.plan);
  const bool uses_reference = header.device && !options.no_compare;
  const std::shared_ptr<const Graph> computed = graph_to_run(model, options.device.plan.precision);

  Progress::show(header.device ? "planning, compiling and running" : "running the reference");
  const std::shared_ptr<const Graph> graph =
      uses_reference ? std::make_shared<Graph>(expose_draws(*computed)) : computed;
  const auto [results, inputs] =
      options.steps.are_wanted() ? run_steps(report, *computed, *graph, options) : run_once(report, graph, options);
  warn_of_placement(header.stats, options.device);
  take_outputs(report, results);
  if (!options.save.empty())
    with_context([&] { return "--save " + options.save; },
                 [&] { save_outputs(user_path(options.save), model.outputs, results); });
  if (!labels.empty())
    with_context(in_labels,
                 [&] { check_labels_fit(labels, {results.begin(), results.begin() + std::ssize(model.outputs)}); });
  if (options.top > 0 || !labels.empty())
    for (OutputReport& output : report.outputs)
      output.top = find_top(output.value, options.top > 0 ? options.top : kUsualTop, labels);

  report.why_not_compared = options.no_compare ? "--no-compare"
                            : header.device    ? "the model has no outputs"
                                               : "only the reference ran, and no --data gave expected outputs";
  if (!options.no_compare && !report.steps) judge_outputs(report, *computed, results, options);
  if (uses_reference && (asks_for_steps || options.format == Format::html))
    report.per_node = check_each_kernel(report, graph, inputs, options);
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
