// Checks each kernel of a run against the reference, on that kernel's own inputs.
#pragma once

#include "engine/check/step_verdict.h"

namespace ortx {

// One node of a plan. Inside a loop it runs many times, and this holds the worst of them.
struct InspectedStep {
  Origins origins;
  Strings kernels;
  int64_t runs = 0;
  StepVerdict verdict;
  int64_t worst_run = 0;  // Counted from 0.
  int64_t moment = 0;     // How many steps had run before that one.
  // The relative L2 error of its result against the reference run from the model's inputs.
  double drift = 0;
  bool drifted = false;  // That result is outside the tolerance of the model's outputs.
};

struct InspectionOptions {
  Tolerance drift_tolerance;
  std::optional<double> rtol;  // These two override each step's own tolerance.
  std::optional<double> atol;
  std::function<void(int64_t steps)> on_progress;
  // The reference for a step of several nodes, with no rounding to 16 bits between them. A kernel may be that exact.
  std::function<Tensors(const Operator&, const Inputs&, const Types& output_types)> run_in_float32;
};

// Runs the plan that any other run would have. The steps are in the order in which they first ran.
std::vector<InspectedStep> inspect(const std::shared_ptr<const Graph>& graph, const std::shared_ptr<Device>& device,
                                   PlanOptions plan, const Values& inputs, const InspectionOptions& options);

// The earliest step with this finding, or null.
const InspectedStep* first_with(Finding finding, const std::vector<InspectedStep>& steps);

}  // namespace ortx
