#include "cli/bench/steps.h"

#include "cli/report/terminal.h"
#include "cli/steps/stepper.h"

namespace ortx::cli {

TimedSteps time_steps(RunHeader& header, const BenchOptions& options) {
  if (!options.varied.empty() || options.streams || !options.later_dims.empty())
    throw ModelError("--steps cannot be combined with --vary, --streams or --then-dim");
  const int64_t steps = *options.steps.count;
  Stepper stepper(header, *graph_to_run(header.model, options.device.plan.precision), options.steps, options.inputs,
                  options.device.plan);
  const auto time_until = [&](int64_t end, Timings& timings) {
    while (stepper.steps_done() < end) {
      const Values inputs = stepper.next_inputs();
      const Stopwatch stopwatch;
      stepper.step(inputs);
      timings.add(stopwatch.milliseconds());
    }
  };

  Progress::show("measuring");
  TimedSteps timed{.first_run_ms = stepper.first_step_ms()};
  Timings first_pass(nullptr, 0, 0);
  time_until(steps, first_pass);
  timed.first_pass_step_ms = steps > 1 ? first_pass.mean() : timed.first_run_ms;
  for (int64_t pass = 1; pass < options.warmup.value_or(1); ++pass) {
    stepper.restart();
    time_until(steps, first_pass);
  }

  Timings firsts(nullptr, 0, 0);
  const double milliseconds = options.runs ? 0 : options.seconds * 1000;
  for (const Stopwatch total; firsts.count() < options.runs.value_or(1) || total.milliseconds() < milliseconds;) {
    stepper.restart();
    time_until(1, firsts);
    time_until(steps, timed.latency);
  }
  if (steps == 1) timed.latency = firsts;
  timed.first_step_ms = firsts.median();

  State& state = stepper.state();
  timed.report = {
      .steps = steps, .step_ms = timed.latency.median(), .capacity = state.capacity(), .tokens = stepper.tokens()};
  if (header.device) {
    header.stats = state.execution()->stats();
    timed.gpu_bytes = header.device->bytes_in_use();
  }
  // The last step again, since one more might not fit the cache.
  if (options.profile || !options.trace.empty()) {
    stepper.restart();
    time_until(steps - 1, first_pass);
    timed.profile = state.profile(stepper.next_inputs());
  }
  return timed;
}

}  // namespace ortx::cli
