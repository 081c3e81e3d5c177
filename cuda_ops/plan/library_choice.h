// Whether a node goes to cuDNN or cuBLASLt. Asking opens neither.
#pragma once

#include "cuda_ops/cuda_device.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/plan/choice.h"

namespace ortx::cuda {

// The operator's library kernel, if the options allow that library and the kernel takes such a first input.
const Kernel* library_candidate(const Operator& op, DType leading_type, const DeviceOptions& options);

// `form` names what else, beside the operands, the node's speed depends on.
bool chooses_library(const Kernel& kernel, const Operator& op, const Inputs& inputs, const Outputs& outputs,
                     const Origins& origins, std::string_view form, const DeviceOptions& options,
                     const Chooser& chooser);

}  // namespace ortx::cuda
