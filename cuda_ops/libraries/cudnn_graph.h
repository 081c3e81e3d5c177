// Plans from cuDNN's graph interface, each for one operation. Arrays are aligned to 16 bytes.
#pragma once

#include "cuda_ops/libraries/cudnn.h"

namespace ortx::cuda {

// y is the convolution of x, on two or three spatial axes. The groups follow from the channels.
struct CudnnConvolution {
  Array x;
  Array weights;
  Array y;
  Ints strides;
  Ints dilations;
  Ints pads_begin;
  Ints pads_end;
  bool exact = true;        // Float32 operands must not be rounded to TF32.
  bool transposed = false;  // It is x that is computed, from y.
};

// The plan takes x, the weights and y.
LibraryPlan plan_convolution(const Handle& cudnn, const CudnnConvolution& problem);

// Normalises each row of x, which is [rows, length]. The plan takes x, the scale, the bias and y; the two parameters
// are rows of x's type.
LibraryPlan plan_normalization(const Handle& cudnn, const Array& x, bool centres, float epsilon);

}  // namespace ortx::cuda
