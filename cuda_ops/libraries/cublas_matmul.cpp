#include "cuda_ops/kernel.h"
#include "cuda_ops/libraries/calls.h"
#include "cuda_ops/libraries/cublas.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/operands.h"
#include "registry/ops/onnx/matmul.h"

namespace ortx::cuda {
namespace {

struct CublasMatMul {
  static constexpr std::string_view kLibrary = kCublas;
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static Verdict suits(const MatMul& /*op*/, const Problem& problem) { return sizes_suit_libraries(problem); }

  static void launch(const MatMul& /*op*/, Launcher& gpu) {
    const CublasHandle cublas = gpu.libraries().cublas();
    const Gemm gemm = matmul_operands(gpu);
    const DType type = gpu.stored_output_type(0) == gemm.a.type ? gemm.a.type : DType::f32;
    const Array y = gpu.scratch(type, Shape{gemm.batch, gemm.m, gemm.n});
    call_plan(gpu, kCublas, "cublas_matmul", plan_gemm(cublas, gemm.a, gemm.b, y, needs_float32_accuracy(gpu)),
              {gemm.a, gemm.b, y});
    gpu.count_multiply_adds(y.size(), gemm.k());
    finish_output(gpu, y.reshaped(gpu.outputs().shape(0)), gpu.epilogue());
  }
};
ORTX_CUDA_KERNEL(MatMul, CublasMatMul);

}  // namespace
}  // namespace ortx::cuda
