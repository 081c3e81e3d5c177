// What all the kernels of MatMul and Conv do with their operands.
#pragma once

#include "cuda_ops/fusion/expression.h"

namespace ortx::cuda {

// A MatMul's operands as [batch..., M, K] and [batch..., N, K], each with its own batch axes.
Array left_matrix(const Problem& problem);
Array right_matrix(const Problem& problem);

// A Conv's epilogue, with its bias.
Expression conv_epilogue(const Problem& problem);

// The type in which the tensor cores get the operands of a node that is declared in a floating-point type.
DType operand_type(const Problem& problem);

// Whether float32 operands must not be rounded to TF32.
bool needs_float32_accuracy(const Problem& problem);

}  // namespace ortx::cuda
