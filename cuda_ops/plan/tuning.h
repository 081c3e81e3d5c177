// Choosing among a kernel's variants: by what was measured before, or by measuring now.
#pragma once

#include "cuda_ops/plan/choice.h"
#include "cuda_ops/plan/device_segment.h"

namespace ortx::cuda {

// Picks the remembered winner, or else the kernel's own guess.
Chooser remembered_choices(const DeviceResources& device);

// Times the variants of every problem that has no winner yet, and compiles the segment with the winners. Each round
// runs the whole segment with the next variant of every problem, so a kernel is timed among its real neighbours and
// caches. The segment's sizes are all fixed.
std::shared_ptr<DeviceSegment> tune(const Graph& segment, const PlanOptions& options,
                                    const std::shared_ptr<StreamResources>& stream);

}  // namespace ortx::cuda
