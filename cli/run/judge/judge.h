// Decides whether each output of a run is right.
#pragma once

#include "cli/run/run.h"
#include "cli/run/run_report.h"

namespace ortx::cli {

// Adds the checks to the report. On a device, `results` are those of expose_draws(graph), and the reference runs here.
// Otherwise they are the reference's own, and only --data is compared.
void judge_outputs(RunReport& report, const Graph& graph, const Values& results, const RunOptions& options);

// Checks each kernel of the graph's plan on its own inputs.
std::vector<InspectedStep> inspect_kernels(const RunHeader& header, const std::shared_ptr<const Graph>& graph,
                                           const Values& inputs, const RunOptions& options);

}  // namespace ortx::cli
