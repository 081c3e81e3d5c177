// MatMul and Conv in one form for the tensor cores: describe the problem, choose tiles, launch.
#pragma once

#include "cuda_ops/fusion/expression.h"
#include "registry/ops/helpers/window.h"

namespace ortx::cuda {

// output[z, m, n] is the sum, over taps and over k, of a[z, the pixel that the tap of window m reads, k] * b[z, tap, n,
// k]. Both operands are K-major, and every other stride is a multiple of 16 bytes. With a window it is an implicit
// GEMM.
struct Gemm {
  static constexpr int kMostSpatialAxes = 8;

  // [batch, M, K], or with a window [images, spatial..., groups, K]. A batch axis may be of size 1.
  Array a;
  // [batch, N, K], or with a window [taps, groups * N, K].
  Array b;
  std::optional<Window> window;
  Size batch = 1;  // For a convolution, the groups.
  Size m = 0;
  Size n = 0;
  Array output;
  Ints order;  // Of the output's axes: the last runs along N.
  Expression epilogue;
  Argument norm = none();       // A FoldedNorm, if the rows of `a` have one. Only TensorCores::warpgroup takes it.
  std::optional<Size> terms;    // Of each sum, for profiles, where the operands are padded with zeros.
  bool paired = false;          // It is two products with interleaved columns, so N is twice the output's.
  bool offers_moments = false;  // Its rows are those of the node's output, so a norm of that may have their moments.

  Size k() const { return b.shape().back(); }  // Of one tap.
  int64_t taps() const { return window ? window->taps() : 1; }
};

// `array` in `type`, with its last axis contiguous and its other strides multiples of 16 bytes: itself, or a copy.
Array with_aligned_rows(const Array& array, DType type, Launcher& gpu);

// A lane's sums are pairs of columns 8 apart. With B's rows prepacked in this order, they are `width` neighbours
// instead.
Array prepack_columns(const Array& b, int64_t width, Launcher& gpu);

// An operand as [count or 1, length, K], where `length` is M or N. It is copied only if its strides allow nothing else.
Array as_batch(const Array& matrices, const Shape& batch, Size count, Size length, DType type, Launcher& gpu);

// The operands and sizes of the MatMul being launched, without its output.
Gemm matmul_operands(Launcher& gpu);

// wgmma and TMA exist on sm_90 alone, and cannot give float32's accuracy.
enum class TensorCores : uint8_t { warp, warpgroup };
Verdict has_wgmma(const Problem& problem);
Verdict tensor_cores_suit(TensorCores kind, const Problem& problem);

// Falls back to TensorCores::warp for windows that TMA cannot describe.
void launch_gemm(const Gemm& gemm, TensorCores kind, Launcher& gpu);

}  // namespace ortx::cuda
