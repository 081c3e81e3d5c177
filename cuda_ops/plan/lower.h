#pragma once

#include "cuda_ops/plan/recorder.h"

namespace ortx::cuda {

// Chooses a kernel for each node of a rewritten segment, and records its launches. Views cost nothing: they only
// change the strides with which the next kernel reads, and that is also how channels-last spreads through a graph.
Recording lower(const Graph& segment, const Target& target, const PlanOptions& options,
                std::string_view preferred_kernel, const Chooser& chooser);

}  // namespace ortx::cuda
