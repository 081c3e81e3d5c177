// ortx bench --steps.
#pragma once

#include "cli/bench/bench.h"
#include "cli/bench/timings.h"
#include "cli/report/run_header.h"
#include "cli/steps/step_report.h"

namespace ortx::cli {

struct TimedSteps {
  StepReport report;
  Timings latency{nullptr, 0, 0};  // Of the steps after the first, unless that is the only one.
  double first_run_ms = 0;         // With planning and compiling.
  double first_step_ms = 0;        // A decoder's prompt.
  double first_pass_step_ms = 0;   // The mean of the later steps, when each shape was new.
  int64_t gpu_bytes = 0;
  std::vector<LaunchInfo> profile;  // Of one more step, if the options ask for it.
};

// Goes through the steps once to warm up, and then again for as long as the options say. Gives the header its feed, and
// the stats of the last step.
TimedSteps time_steps(RunHeader& header, const BenchOptions& options);

}  // namespace ortx::cli
