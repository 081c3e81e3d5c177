// The library's only way to a GPU. The tests link another.
#pragma once

#include "cuda_ops/cuda_device.h"

namespace ortx::library {

// With no index, the first that can be used. Throws MachineError.
std::pair<int, std::shared_ptr<cuda::Backend>> open_gpu(std::optional<int> index);

}  // namespace ortx::library
