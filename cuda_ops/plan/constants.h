#pragma once

#include "cuda_ops/plan/resources.h"

namespace ortx::cuda {

// Loads the recording's kernels, and puts on the device each constant that its launches read: by sharing another
// program's copy, by uploading it, or by running the setup that derives it. One entry for each buffer.
// First, it throws MachineError unless there is room for them and for the other `needs`.
std::vector<Allocation> prepare_constants(const Recording& recording, StreamResources& stream, MemoryNeeds needs);

// `addresses` has one entry for each buffer.
BoundLaunch bind_launch(const RecordedLaunch& launch, KernelHandle kernel, std::span<std::byte* const> addresses,
                        StreamResources& stream);

}  // namespace ortx::cuda
