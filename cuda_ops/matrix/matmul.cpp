// MatMul on the tensor cores.
#include "registry/ops/onnx/matmul.h"

#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/operands.h"

namespace ortx::cuda {
namespace {

template <TensorCores Kind>
struct TensorCoreMatMul {
  static constexpr DTypeSet kTypes = DTypeSet{DType::f16, DType::bf16, DType::f32} | kCodeTypes;
  static constexpr int kPriority = Kind == TensorCores::warpgroup ? 2 : 1;

  static Verdict suits(const MatMul& /*op*/, const Problem& problem) {
    const Tensor& y = problem.outputs()[0];
    if (y.rank() > 0 && y.size() / y.shape().back() > (1 << 30))
      return no("there are too many rows for 32-bit indices");
    return tensor_cores_suit(Kind, problem);
  }

  static void launch(const MatMul& op, Launcher& gpu) {
    Gemm gemm = matmul_operands(gpu);
    gemm.output = gpu.stored_output(0, iota(gpu.outputs()[0].rank()));
    gemm.epilogue = epilogue_of(op, gpu);
    gemm.offers_moments = gpu.inputs()[1].rank() > 1;
    if (gpu.inputs()[1].rank() == 1) restore_column_axis(gemm);
    gemm.order = iota(gemm.output.rank());
    launch_gemm(gemm, Kind, gpu);
  }

  // A vector on the right leaves the output without the axis of its one column.
  static void restore_column_axis(Gemm& gemm) {
    const auto restore = [](Array& array) {
      array.layout.shape.push_back(1);
      array.layout.strides.push_back(1);
    };
    restore(gemm.output);
    for (Array& operand : gemm.epilogue.operands) restore(operand);
  }
};

using WarpgroupMatMul = TensorCoreMatMul<TensorCores::warpgroup>;
using WarpMatMul = TensorCoreMatMul<TensorCores::warp>;
ORTX_CUDA_KERNEL(MatMul, WarpgroupMatMul);
ORTX_CUDA_KERNEL(MatMul, WarpMatMul);
ORTX_CUDA_KERNEL(QuantizedMatMul, WarpgroupMatMul);
ORTX_CUDA_KERNEL(QuantizedMatMul, WarpMatMul);

}  // namespace

Array as_batch(const Array& matrices, const Shape& batch, Size count, Size length, DType type, Launcher& gpu) {
  const Size k = matrices.shape().back();
  Shape full = batch;
  full.insert(full.end(), matrices.shape().end() - 2, matrices.shape().end());
  const bool shared = matrices.size() == length * k;
  Array array = shared ? matrices : matrices.broadcast(full);
  const Shape shape{shared ? Size(1) : count, length, k};
  if (!array.layout.reshaped(shape)) array = with_aligned_rows(array, type, gpu);
  if (!array.layout.reshaped(shape)) array = gpu.dense(array);
  return with_aligned_rows(array.reshaped(shape), type, gpu);
}

Gemm matmul_operands(Launcher& gpu) {
  const MatMul::Sizes sizes = MatMul::sizes(gpu.inputs().shape(0), gpu.inputs().shape(1));
  const Array b = right_matrix(gpu);
  Gemm gemm{.batch = element_count(sizes.batch), .m = sizes.rows, .n = sizes.columns};
  // With one right-hand matrix, the whole batch is one tall GEMM.
  if (b.size() == sizes.columns * sizes.depth) gemm.m *= std::exchange(gemm.batch, 1);
  gemm.a = as_batch(left_matrix(gpu), sizes.batch, gemm.batch, gemm.m, operand_type(gpu, 0), gpu);
  gemm.b = as_batch(b, sizes.batch, gemm.batch, gemm.n, operand_type(gpu, 1), gpu);
  return gemm;
}

}  // namespace ortx::cuda
