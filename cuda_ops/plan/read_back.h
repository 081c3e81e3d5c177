#pragma once

#include "cuda_ops/runtime/backend.h"

namespace ortx::cuda {

// An array whose buffer is at `address`, as a row-major host tensor of the `declared` type.
Tensor read_back(const Array& array, const std::byte* address, DType declared, Queue& queue);

}  // namespace ortx::cuda
