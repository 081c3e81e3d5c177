#pragma once

#include "cuda_ops/plan/resources.h"

namespace ortx::cuda {

// Loads the kernels, and puts each of the `wanted` resident buffers on the device: by sharing another plan's copy, by
// uploading it, or by running the setup that derives it. The result has one entry for each buffer of the table.
// First, it throws MachineError unless there is room for them and for the other `needs`.
std::vector<Allocation> prepare_constants(const BufferTable& table, const std::vector<BufferId>& wanted,
                                          std::vector<const KernelSource*> kernels, StreamResources& stream,
                                          MemoryNeeds needs);

}  // namespace ortx::cuda
