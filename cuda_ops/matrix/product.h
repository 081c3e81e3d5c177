// MatMul and Conv in one form for the tensor cores: describe the problem, choose tiles, launch.
#pragma once

#include "cuda_ops/fusion/expression.h"
#include "registry/ops/helpers/window.h"

namespace ortx::cuda {

// output[z, m, n] is the sum, over taps and over `depth`, of a[z, the pixel that the tap of window m reads] * b[z, tap,
// n]. Both operands are contiguous along the depth, and every other stride is a multiple of 16 bytes.
struct Product {
  // [batch, rows, depth], or with a window [images, spatial..., groups, depth]. A batch axis may be of size 1.
  Array a;
  // [batch, columns, depth], or with a window [taps, groups * columns, depth].
  Array b;
  std::optional<Window> window;
  int64_t batch = 1;  // For a convolution, the groups.
  int64_t rows = 0;
  int64_t columns = 0;
  Array output;
  Ints order;  // Of the output's axes: the last gives the columns.
  Expression epilogue;

  int64_t depth() const { return b.shape().back(); }
  int64_t taps() const { return window ? window->taps() : 1; }
};

// `array` in `type`, with its last axis contiguous and its other strides multiples of 16 bytes: itself, or a copy.
Array with_aligned_rows(const Array& array, DType type, Launcher& gpu);

// The operands and sizes of the MatMul being launched, without its output.
Product matmul_operands(Launcher& gpu);

// wgmma and the copy engine exist on sm_90 alone, and cannot give float32's accuracy.
enum class TensorCores : uint8_t { warp, warpgroup };
Verdict tensor_cores_suit(TensorCores kind, const Problem& problem);

// Falls back to TensorCores::warp for windows that the copy engine cannot describe.
void launch_product(const Product& product, TensorCores kind, Launcher& gpu);

}  // namespace ortx::cuda
