#include "cli/run/steps/run_steps.h"

#include "cli/bench/timings.h"
#include "cli/report/terminal.h"
#include "cli/run/judge/judge.h"
#include "cli/run/steps/side_by_side.h"
#include "cli/steps/stepper.h"
#include "registry/rewrites/widen_halves.h"

namespace ortx::cli {
namespace {

// Steps are checked in groups, which these keep within the host's memory.
constexpr size_t kMostStepsAtOnce = 128;
constexpr int64_t kMostBytesAtOnce = int64_t{1} << 30;
constexpr int64_t kMostElementsKept = 8;  // Of an output whose value at each step is reported.

int64_t bytes_of(const Values& values) {
  int64_t bytes = 0;
  for (const Value& value : values) bytes += value.is_tensor() ? value.tensor().byte_size() : 0;
  return bytes;
}

// A failure is kept once it is met. Until then, the check that came closest to its limits is.
void keep_worse(Check& kept, const Check& later) {
  if (kept.ok() && (!later.ok() || later.comparison.strain > kept.comparison.strain)) kept = later;
}

class StepJudge {
 public:
  StepJudge(RunReport& report, const Graph& graph, const RunOptions& options, bool may_draw)
      : report_(report),
        graph_(graph),
        options_(options),
        // For these the judge has to watch the reference run.
        runs_ahead_(
            report.header.device && !may_draw &&
            std::ranges::none_of(find_rankings(graph), [](const auto& ranking) { return ranking.has_value(); })) {}

  void add(Values inputs, Values results) {
    bytes_ += bytes_of(results);
    inputs_.push_back(std::move(inputs));
    results_.push_back(std::move(results));
    if (inputs_.size() == kMostStepsAtOnce || bytes_ > kMostBytesAtOnce) judge_waiting();
  }

  void judge_waiting() {
    if (inputs_.empty()) return;
    Progress::show(fmt::format("running the reference for steps {} to {}", judged_ + 1, judged_ + std::ssize(inputs_)));
    const Stopwatch stopwatch;
    std::vector<Values> expected;
    if (runs_ahead_)
      expected = with_context([] { return "the reference"; },
                              [&] { return run_side_by_side(graph_, inputs_, series_.subgraphs); });
    if (report_.header.device) report_.reference_ms = report_.reference_ms.value_or(0) + stopwatch.milliseconds();

    std::vector<Values> in_float32;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (runs_ahead_) {
        series_.expected = expected[i];
        series_.in_float32 = [&] {
          std::set<const Graph*> entered;
          if (in_float32.empty()) in_float32 = run_side_by_side(widen_halves(graph_), inputs_, entered);
          return in_float32[i];
        };
      }
      judge(inputs_[i], results_[i]);
    }
    inputs_.clear();
    results_.clear();
    bytes_ = 0;
  }

  const Values& telling_inputs() const { return telling_inputs_; }

 private:
  void judge(const Values& inputs, const Values& results) {
    RunReport step{.header = report_.header, .outputs = std::vector<OutputReport>(report_.outputs.size())};
    step.header.feed.inputs = inputs;
    if (++judged_ > 1) std::ranges::fill(step.header.feed.expected, std::nullopt);  // --data is of the first step.
    if (judged_ == 2) series_.kernels.reset();  // A prompt has other kernels than the steps after it.
    with_context([&] { return fmt::format("step {}", judged_); },
                 [&] { judge_outputs(step, graph_, results, options_, &series_); });
    if (!runs_ahead_ && step.reference_ms) *report_.reference_ms += *step.reference_ms;

    if (report_.outputs_ok()) telling_inputs_ = inputs;
    for (OutputReport& output : step.outputs)
      for (Check& check : output.checks) check.step = judged_;
    for (OperandReport& operand : step.operands) operand.check.step = judged_;
    if (judged_ == 1) {
      for (size_t i = 0; i < step.outputs.size(); ++i) report_.outputs[i].checks = step.outputs[i].checks;
      report_.operands = step.operands;
    } else {
      for (size_t i = 0; i < step.outputs.size(); ++i)
        if (!step.outputs[i].checks.empty())
          keep_worse(report_.outputs[i].checks.front(), step.outputs[i].checks.front());
      if (std::ranges::all_of(report_.operands, &Check::ok, &OperandReport::check)) report_.operands = step.operands;
    }
    report_.unchecked = step.unchecked;
  }

  RunReport& report_;
  const Graph& graph_;
  const RunOptions& options_;
  bool runs_ahead_;
  Series series_;
  std::vector<Values> inputs_;
  std::vector<Values> results_;
  int64_t bytes_ = 0;
  int64_t judged_ = 0;
  Values telling_inputs_;
};

}  // namespace

Outcome run_steps(RunReport& report, const Graph& graph, const Graph& on_device, const RunOptions& options) {
  Stepper stepper(report.header, on_device, options.steps, options.inputs, options.device.plan);
  State& state = stepper.state();
  report.run_ms = stepper.first_step_ms();
  report.outputs.resize(graph.outputs.size());
  StepJudge judge(report, graph, options, on_device.outputs.size() > graph.outputs.size());

  Timings times(nullptr, 0, 0);
  Values inputs = report.header.feed.inputs;  // As the model would take them by itself, on the host.
  Values results;
  for (;;) {
    const bool is_last = stepper.steps_done() == options.steps.count;
    results = stepper.results();
    for (size_t i = 0; i < results.size(); ++i) {
      const bool is_kept = i < report.outputs.size() && !state.layout().carry_from(i) && results[i].is_tensor() &&
                           kRealTypes.contains(results[i].tensor().type()) &&
                           results[i].tensor().size() <= kMostElementsKept;
      results[i] = is_kept || is_last || !options.no_compare ? state.download(i, results[i]) : Value{};
      if (is_kept) report.outputs[i].by_step.push_back(results[i].tensor().to<double>());
    }
    if (!options.no_compare) judge.add(inputs, results);
    if (is_last) break;

    Progress::show(fmt::format("step {}", stepper.steps_done() + 1));
    const Values next = stepper.next_inputs();
    const Stopwatch stopwatch;
    stepper.step(next);
    times.add(stopwatch.milliseconds());
    if (const Execution* execution = state.execution()) report.header.stats = execution->stats();

    for (size_t i = 0; i < inputs.size(); ++i)
      if (const Carry* carry = state.layout().carry_into(i)) {
        if (!is_stand_in(*carry, results[carry->output])) inputs[i] = results[carry->output];
      } else if (const Value& given = state.latest_inputs()[i]; !given.is_tensor() || given.tensor().on_host()) {
        inputs[i] = given;  // Any other was uploaded once, and is still what it was.
      }
  }
  judge.judge_waiting();

  report.steps = {.steps = stepper.steps_done(),
                  .step_ms = times.count() > 0 ? times.median() : report.run_ms,
                  .capacity = state.capacity(),
                  .tokens = stepper.tokens()};
  return {results, judge.telling_inputs()};
}

}  // namespace ortx::cli
