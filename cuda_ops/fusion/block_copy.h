#pragma once

#include "cuda_ops/launcher.h"

namespace ortx::cuda {

// For a copy that interleaves short axes, as DepthToSpace does: each thread reads a small block in whole vectors,
// shuffles it in registers, and writes it in whole vectors. False, with nothing recorded, for any other copy.
bool launch_block_copy(const Array& from, const Array& to, Launcher& gpu);

}  // namespace ortx::cuda
