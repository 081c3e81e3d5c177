#pragma once

#include "engine/plan/device.h"

namespace ortx {

// Host memory to copy a result into: from the device's pinned pool if that pays and has room, and else ordinary.
Tensor host_tensor_like(const Tensor& result, const Device& device);

}  // namespace ortx
