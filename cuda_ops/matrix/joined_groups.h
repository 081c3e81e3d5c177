#pragma once

#include "cuda_ops/fusion/expression.h"
#include "registry/ops/onnx/conv.h"

namespace ortx::cuda {

// For a Conv that runs several groups as one, with zero weights between them. Zero times a NaN or an infinity is NaN,
// so this makes the epilogue raise a flag at such a sum. Nothing lowers it again, which only costs later runs some
// time.
Array watch_for_nan(Expression& epilogue, Launcher& gpu);

// Follows that Conv. If the flag is up, it mends the channels-last `y` wherever the input is not finite.
void separate_groups(const Conv& op, int64_t joined, const Array& saw_nan, const Array& y, Launcher& gpu);

}  // namespace ortx::cuda
