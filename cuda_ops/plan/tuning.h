// Choosing among a kernel's variants: by what was measured before, or by measuring now.
#pragma once

#include "cuda_ops/plan/choice.h"
#include "cuda_ops/plan/resources.h"

namespace ortx::cuda {

// Records a segment with the variants that the chooser picks.
using Lowerer = std::function<Recording(const Chooser&)>;

// Picks the remembered winner, or else the kernel's own guess.
Chooser remembered_choices(const DeviceResources& device);

// Times the variants of every problem that has no winner yet, and builds the program from the winners. Each round runs
// the whole segment with the next variant of every problem, so a kernel is timed among its real neighbours and caches.
std::unique_ptr<Program> tune(const Lowerer& lower, const Tensors& inputs,
                              const std::shared_ptr<StreamResources>& stream);

}  // namespace ortx::cuda
