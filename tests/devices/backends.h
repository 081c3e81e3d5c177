// Backends for machines with no GPU. Neither is ever reported as one.
#pragma once

#include "cuda_ops/runtime/backend.h"

namespace ortx::test {

// Runs portable kernels as host code, under AddressSanitizer if the process has it.
std::shared_ptr<cuda::Backend> emulated_backend();

enum class Compile : uint8_t { nothing, each_function_once, everything };

// Plans as for a GPU of this architecture, and runs nothing. What is read back from it is zeros.
std::shared_ptr<cuda::Backend> dry_backend(int arch, Compile compile);

}  // namespace ortx::test
