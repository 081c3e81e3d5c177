// The passes that simplify and fuse a segment, whose shapes are all known. The reference can still run the result.
#pragma once

#include "engine/plan/device.h"

namespace ortx {

Strings pass_names();

void run_passes(Graph& graph, const AskKernels& ask_kernels, const PlanOptions& options);

}  // namespace ortx
