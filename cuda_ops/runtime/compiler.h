// Kernel source to machine code, through NVRTC and the disk cache.
#pragma once

#include "cuda_ops/runtime/backend.h"
#include "engine/support/embedded.h"

namespace ortx::cuda {

// The embedded .cuh files that `text` includes, directly or not, each after those that it includes.
std::vector<EmbeddedFile> included_files(std::string_view text);

// A cubin, or PTX for the driver to finish if NVRTC does not know the architecture.
std::string compile_kernel(const KernelSource& source, int arch);

// As NVRTC names it: "sm_90a", or "compute_121" for PTX. Throws MachineError if NVRTC is missing.
std::string compiler_target(int arch);

// How many kernels this process has had to compile, for want of them in the cache.
int64_t kernels_compiled();

// "13.0". Throws MachineError if NVRTC is missing.
std::string compiler_version();

}  // namespace ortx::cuda
