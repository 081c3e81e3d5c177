// The lists of "name=value" that the library's functions take. Both readers throw ModelError.
#pragma once

#include "cuda_ops/cuda_device.h"
#include "session/state_layout.h"

namespace ortx::library {

struct ModelOptions {
  enum class Where : uint8_t { gpu, cpu, either };
  Where where = Where::gpu;
  std::optional<int> gpu_index;
  cuda::DeviceOptions device;
  PlanOptions plan;
};
ModelOptions read_model_options(const char* const* list);

struct ContextOptions {
  bool has_state = false;
  NamedCarries carries;
  int64_t capacity = 0;
  bool waits = false;
};
ContextOptions read_context_options(const char* const* list, const Model& model);

}  // namespace ortx::library
