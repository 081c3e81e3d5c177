// The way into cuda_ops.
#pragma once

#include "engine/plan/device.h"

namespace ortx::cuda {

class Backend;
class DeviceResources;
class Queue;

struct DeviceOptions {
  int index = 0;
  int64_t memory_limit = 0;       // In bytes; 0 is no limit.
  bool separate_buffers = false;  // One allocation for each tensor and no arena, so that sanitizers see overruns.
  std::string preferred_kernel;   // Tried first wherever it suits.
  std::optional<size_t> variant;  // Takes this one, counting round, wherever a kernel has variants to choose from.
  bool allows_cudnn = true;       // If not, it is never opened, whatever tuning chose.
  bool allows_cublas = true;
  bool prefers_libraries = false;  // Those that are allowed run wherever they apply.

  int64_t pinned_limit = int64_t{1} << 30;  // Of the host memory that is pinned for outputs.
  std::string kernel_file;                  // From `ortx compile`. Its tuning replaces that of the cache.
  // Both may be called on any thread. The second sees each choice that is taken from remembered tuning.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
  std::function<void(const std::string& problem, const std::string& variant)> on_tuned_choice;
};

// Throws MachineError, saying what is missing and what to do, if this GPU cannot be used.
std::shared_ptr<Device> open_device(const DeviceOptions& options = {});
// Its check for NVRTC, which is better missed now than in the middle of a plan. A kernel file does in its place.
void require_compiler(const DeviceOptions& options);

// One thing that using the GPU depends on.
struct Diagnosis {
  std::string component;
  bool ok = false;
  std::string detail;  // What was found, or what is wrong and what to do.
  bool optional = false;
};
std::vector<Diagnosis> diagnose();

// cuDNN and cuBLASLt, each tried as far as building a plan. With no device, they are only opened.
std::vector<Diagnosis> diagnose_libraries(const Device* device, const DeviceOptions& options);

std::shared_ptr<Backend> backend_of(const Device* device);            // Null unless it comes from make_device.
std::shared_ptr<DeviceResources> resources_of(const Device* device);  // The same.
Queue& queue_of(Stream& stream);                                      // Of such a device.

// These create no context, and throw MachineError if the driver cannot be used.
int gpu_count();
Verdict is_usable_gpu(int index);  // No, if it is too old.
int first_usable_gpu();            // If none is, 0: opening that says why.

std::shared_ptr<Backend> open_driver_backend(int index);

// The same planner and kernels over something other than the CUDA driver.
std::shared_ptr<Device> make_device(std::shared_ptr<Backend> backend, const DeviceOptions& options = {});

}  // namespace ortx::cuda
