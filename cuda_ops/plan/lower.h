#pragma once

#include "cuda_ops/plan/choice.h"
#include "cuda_ops/plan/resources.h"

namespace ortx::cuda {

// Chooses a kernel for each node of a rewritten segment, and records its launches. Views cost nothing: they only
// change the strides with which the next kernel reads, and that is also how channels-last spreads through a graph.
// A decomposition that was kept whole for a library, which then declined it, is added to `declined`; the recording is
// then of no use.
Recording lower(const Graph& segment, const PlanOptions& options, StreamResources& stream, const Chooser& chooser,
                std::set<const Operator*>& declined);

}  // namespace ortx::cuda
