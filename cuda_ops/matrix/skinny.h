// Products of few rows, whose time is that of reading the weights.
#pragma once

#include "cuda_ops/fusion/expression.h"
#include "registry/ops/microsoft/quantized.h"

namespace ortx::cuda {

inline constexpr int64_t kSkinnyRows = 16;  // More than this many read the weights more than once.

struct StreamedWeights {
  Argument argument;  // A PlainWeights or a PackedWeights.
  Array rows;         // Of values or codes, aligned.
  DType type;         // In which it multiplies.
  int64_t bits;
  int strip_bytes = 0;  // Of scales and zero points, in one row's step.
  bool constant = true;
};

// From [N, K].
StreamedWeights plain_weights(const Array& rows, DType type, Launcher& gpu);
// From the first three inputs of ExpandCodes.
StreamedWeights packed_weights(const ExpandCodes& expand, const Array& codes, const Array& scales, const Array& zeros,
                               Launcher& gpu);

struct SkinnyGemm {
  Array x;                               // [..., K], in any floating-point type.
  Argument norm = none();                // A RowNorm with constant parameters, if x has one.
  std::vector<StreamedWeights> weights;  // One matrix, or two of one shape and kind, whose sums meet in the epilogue.
  Expression epilogue;
};

Verdict skinny_suits(Size n, Size k, const Target& target);
Verdict skinny_suits(const ExpandCodes& expand, DType type);

// It makes the node's output.
void launch_skinny_gemm(const SkinnyGemm& gemm, Launcher& gpu);

}  // namespace ortx::cuda
