#include "registry/ops/onnx/determinant.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

struct EliminationDet {
  static constexpr DTypeSet kTypes = kFloatTypes;

  static void launch(const Det&, Launcher& gpu) {
    const Array x = gpu.input(0);
    const Array y = gpu.output(0);
    const int64_t size = x.shape().back();
    if (size == 0) return gpu.fill(y, 1);
    const Array work = gpu.scratch(DType::f64, Shape{y.size(), size, size});
    gpu.copy(x.reshaped(work.shape()), work);
    for (int64_t column = 0; column + 1 < size; ++column) {
      const int64_t rest = size - column - 1;
      gpu.for_each(y.size(), {"ops/math/determinant.cuh", "raise_pivot"}, strided(work), column);
      gpu.for_each(y.size() * rest * rest, {"ops/math/determinant.cuh", "eliminate_column"}, strided(work), column);
    }
    gpu.for_each(y.size(), {"ops/math/determinant.cuh", "multiply_diagonal"}, strided(work), y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Det, EliminationDet);

}  // namespace ortx::cuda
