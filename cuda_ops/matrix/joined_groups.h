#pragma once

#include "cuda_ops/launcher.h"
#include "registry/ops/onnx/conv.h"

namespace ortx::cuda {

// Follows a Conv that ran `joined` groups as one, with zero weights between them. Zero times a NaN or an infinity is
// NaN, so this mends the channels-last `y` wherever the input has one. Otherwise it only reads the input.
void separate_groups(const Conv& op, int64_t joined, const Array& y, Launcher& gpu);

}  // namespace ortx::cuda
