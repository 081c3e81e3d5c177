#include "cuda_ops/kernel.h"
#include "cuda_ops/libraries/calls.h"
#include "cuda_ops/libraries/cublas.h"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/product.h"
#include "registry/ops/onnx/matmul.h"

namespace ortx::cuda {
namespace {

struct CublasMatMul {
  static constexpr std::string_view kLibrary = kCublas;
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static Verdict suits(const MatMul& /*op*/, const Problem& problem) { return sizes_suit_libraries(problem); }

  static void launch(const MatMul& /*op*/, Launcher& gpu) {
    const CublasHandle cublas = gpu.libraries().cublas();
    const Product product = matmul_operands(gpu);
    const DType type = gpu.stored_output_type(0) == product.a.type ? product.a.type : DType::f32;
    const Array y = gpu.scratch(type, Shape{product.batch, product.rows, product.columns});
    call_plan(gpu, kCublas, "cublas_matmul", plan_product(cublas, product.a, product.b, y, needs_float32_accuracy(gpu)),
              {product.a, product.b, y});
    gpu.count_flops(2.0 * static_cast<double>(y.size()) * static_cast<double>(product.depth()));
    finish_output(gpu, y.reshaped(gpu.outputs().shape(0)), gpu.epilogue());
  }
};
ORTX_CUDA_KERNEL(MatMul, CublasMatMul);

}  // namespace
}  // namespace ortx::cuda
