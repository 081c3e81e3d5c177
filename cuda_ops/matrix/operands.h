// What all the kernels of MatMul and Conv do with their operands.
#pragma once

#include "cuda_ops/fusion/expression.h"
#include "registry/ops/internal/quantized.h"

namespace ortx::cuda {

// A MatMul's operands as [batch..., M, K] and [batch..., N, K], each with its own batch axes.
Array left_matrix(const Problem& problem);
Array right_matrix(const Problem& problem);

// A Conv's epilogue, with its bias.
Expression conv_epilogue(const Problem& problem);

// The same for kernels that take quantised products too. Those multiply the codes as they are, and pad with 0: this
// epilogue first takes the zero points' share out of the sums.
Expression epilogue_of(const Conv& op, Launcher& gpu);
Expression epilogue_of(const MatMul& op, Launcher& gpu);

// The type in which the tensor cores get an operand.
DType operand_type(const Problem& problem, size_t input = 0);

// Whether float32 operands must not be rounded to TF32, nor the sums of 8-bit floats cut short.
bool needs_float32_accuracy(const Problem& problem);

}  // namespace ortx::cuda
