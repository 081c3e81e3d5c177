// Decides whether each output of a run is right.
#pragma once

#include "cli/run/run.h"
#include "cli/run/run_report.h"

namespace ortx::cli {

// What the steps of one run share.
struct Series {
  // The reference's outputs for the step at hand, if it was run ahead, and a way to those of its form in float32.
  std::optional<Values> expected;
  std::function<Values()> in_float32;
  std::set<const Graph*> subgraphs;                   // Those that any step entered.
  std::optional<std::vector<InspectedStep>> kernels;  // They are checked on the first step that calls for it.
  bool has_noted_draws = false;
  bool has_warned = false;
};

// Adds the checks to the report. On a device, `results` are those of expose_draws(graph), and the reference runs here.
// Otherwise they are the reference's own, and only --data is compared.
void judge_outputs(RunReport& report, const Graph& graph, const Values& results, const RunOptions& options,
                   Series* series = nullptr);

// Checks each kernel of the graph's plan on its own inputs.
std::vector<InspectedStep> inspect_kernels(const RunHeader& header, const std::shared_ptr<const Graph>& graph,
                                           const Values& inputs, const RunOptions& options);

}  // namespace ortx::cli
