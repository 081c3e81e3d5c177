// The passes that simplify and fuse a segment, whose shapes are all known. The reference can still run the result.
#pragma once

#include "engine/plan/device.h"

namespace ortx {

Strings pass_names();

// Without `folds_norms`, the device has no products that could take a norm in, so weights are left as they are.
void run_passes(Graph& graph, const AskKernels& ask_kernels, const PlanOptions& options, bool folds_norms = true);

}  // namespace ortx
