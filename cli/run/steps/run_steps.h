// ortx run --steps. The reference is given the state that the device had before each step, so that an error shows in
// the step that makes it, and rounding does not build up from one step to the next.
#pragma once

#include "cli/run/run.h"
#include "cli/run/run_report.h"

namespace ortx::cli {

struct Outcome {
  Values results;         // Of the last step, on the host.
  Values telling_inputs;  // Those of the first step that failed, or else of the last.
};

// Runs `on_device`, which is `graph` or expose_draws(graph). Gives the report its header's feed, its steps, and for
// each output the checks of the first step that failed, or else of the worst.
Outcome run_steps(RunReport& report, const Graph& graph, const Graph& on_device, const RunOptions& options);

}  // namespace ortx::cli
