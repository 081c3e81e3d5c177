// The options that the plugin and the C library both take as text.
#pragma once

#include "cuda_ops/cuda_device.h"

namespace ortx {

inline constexpr std::string_view kSharedOptionNames =
    "enable_cudnn, prefer_cudnn, gpu_mem_limit, precision, keep_fp32, kernels and tune";

// False if there is no option of this name. Throws ModelError for a bad value.
bool set_shared_option(cuda::DeviceOptions& device, PlanOptions& plan, std::string_view name, std::string_view value);

bool parse_switch(std::string_view text);

}  // namespace ortx
