#pragma once

#include "cuda_ops/cuda_device.h"
#include "plugin/ort_api.h"

namespace ortx::plugin {

inline constexpr const char* kProviderName = "OrtxExecutionProvider";

struct ProviderOptions {
  cuda::DeviceOptions device;
  PlanOptions plan;
};

// For a session that was given GPU `index`. Throws ModelError for an unknown option or a bad value.
ProviderOptions read_options(const OrtSessionOptions* session, int index);

}  // namespace ortx::plugin
