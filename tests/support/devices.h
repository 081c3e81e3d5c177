// The devices that tests run on. ORTX_TEST_DEVICES, such as "emulated,dry,gpu,libraries", narrows them down.
#pragma once

#include <map>

#include "cuda_ops/cuda_device.h"

namespace ortx::test {

// The emulated device, and the GPU if there is one. If one is selected but missing, the test case counts as skipped.
std::vector<std::shared_ptr<Device>> running_devices(const cuda::DeviceOptions& options = {});

// The GPU for a second opinion. Null if it is not selected; if it is missing, the test case also counts as skipped.
std::shared_ptr<Device> selected_gpu(const cuda::DeviceOptions& options = {});

// The GPU for a test that needs it. If this is null, for whatever reason, the test case counts as skipped.
std::shared_ptr<Device> gpu_device(const cuda::DeviceOptions& options = {});

// One for each of sm_80, sm_90a and sm_120. They compile each kernel function the first time they meet it; with
// ORTX_TEST_COMPILE_ALL set, the one for sm_90a compiles every instantiation.
std::vector<std::shared_ptr<Device>> compiling_devices(const cuda::DeviceOptions& options = {});

// Between the test runner and the helpers.
struct CaseState {
  uint64_t random = 0;
  bool skipped_gpu = false;
};
CaseState& case_state();
std::map<std::string, int>& library_runs();  // How many cases each library ran, for each operator.

}  // namespace ortx::test
