// The way into cuda_ops.
#pragma once

#include "engine/plan/device.h"

namespace ortx::cuda {

class Backend;

struct DeviceOptions {
  int index = 0;
  int64_t memory_limit = 0;       // In bytes; 0 is no limit.
  bool separate_buffers = false;  // One allocation for each tensor and no arena, so that sanitizers see overruns.
  std::string preferred_kernel;   // Tried first wherever it suits.
};

// Throws MachineError, saying what is missing and what to do, if this GPU cannot be used.
std::shared_ptr<Device> open_device(const DeviceOptions& options = {});

// The same planner and kernels over something other than the CUDA driver.
std::shared_ptr<Device> make_device(std::shared_ptr<Backend> backend, const DeviceOptions& options = {});

}  // namespace ortx::cuda
