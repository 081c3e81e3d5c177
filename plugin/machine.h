// The plugin's only contact with the driver. The tests link another.
#pragma once

#include "cuda_ops/cuda_device.h"

namespace ortx::plugin {

// All throw MachineError.
int count_gpus();
Verdict can_use_gpu(int index);
std::shared_ptr<cuda::Backend> open_gpu(int index);

}  // namespace ortx::plugin
