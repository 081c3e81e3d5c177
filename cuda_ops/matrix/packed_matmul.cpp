// MatMul with weights of 2, 4 or 8 bits, which stay packed on the device.
#include "registry/ops/internal/packed_matmul.h"

#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/prompt_gemm.h"

namespace ortx::cuda {
namespace {

constexpr const char* kHeader = "matrix/packed_weights.cuh";
// Up to here, reading the codes again for each 16 rows is cheaper than writing the weights out.
constexpr int64_t kMostRowsFromCodes = 4 * kSkinnyRows;

StreamedWeights weights_of(const PackedMatMul& op, Launcher& gpu) {
  return packed_weights(op.expand, gpu.stored_input(PackedMatMul::kCodes), gpu.input(PackedMatMul::kScales),
                        gpu.input(PackedMatMul::kZeroPoints), gpu);
}

struct GeneralPackedMatMul {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static void launch(const PackedMatMul& op, Launcher& gpu) {
    const Ints order = iota(gpu.outputs()[0].rank());
    const Array y = gpu.stored_output(0, order);
    const Store store = make_store(gpu.epilogue(), y, order, 1);
    gpu.for_each(y.size(), {kHeader, "general_packed_matmul", store.definitions}, gpu.input(0),
                 weights_of(op, gpu).argument, store.columns, op.expand.length, store.argument);
    gpu.count_multiply_adds(y.size(), op.expand.length);
  }
};
ORTX_CUDA_KERNEL(PackedMatMul, GeneralPackedMatMul);

struct TensorCorePackedMatMul {
  static constexpr DTypeSet kTypes = GeneralPackedMatMul::kTypes;

  static Verdict suits(const PackedMatMul& op, const Problem& problem) {
    const Size n = problem.outputs().shape(0).back();
    if (n * op.expand.length / 8 > INT32_MAX || problem.outputs()[0].size() / n > (1 << 27))
      return no("it is too large for 32-bit indices");
    return skinny_suits(n, op.expand.length, problem.target());
  }

  static void launch(const PackedMatMul& op, Launcher& gpu) {
    const int64_t k = op.expand.length;
    const Size n = gpu.outputs().shape(0).back();
    const Size m = gpu.inputs()[0].size() / k;
    const StreamedWeights weights = weights_of(op, gpu);
    if (m <= kMostRowsFromCodes && skinny_suits(op.expand, weights.type))
      return launch_skinny_gemm({.x = gpu.stored_input(0), .weights = {weights}, .epilogue = gpu.epilogue()}, gpu);

    const Array x = gpu.convert(gpu.stored_input(0), weights.type, iota(gpu.inputs()[0].rank())).reshaped({1, m, k});
    const bool has_wgmma = gpu.target().arch == 90 && is_half(x.type);
    if (has_wgmma && x.type == DType::f16 && op.expand.bits == 4 && weights.constant &&
        !is_float(gpu.stored_input(PackedMatMul::kZeroPoints).type))
      return launch_prompt_gemm({.x = x, .weights = weights, .epilogue = gpu.epilogue()}, gpu);

    // One layer's weights at a time are written out, into the arena.
    const Array expanded = gpu.scratch(x.type, Shape{1, n, k});
    gpu.for_each(n * (k / 8), {kHeader, "expand_weights"}, weights.argument, divisor(k / 8), expanded);
    const Ints order = iota(gpu.outputs()[0].rank());
    const Gemm gemm{.a = x,
                    .b = expanded,
                    .m = m,
                    .n = n,
                    .output = gpu.stored_output(0, order),
                    .order = order,
                    .epilogue = gpu.epilogue()};
    launch_gemm(gemm, has_wgmma ? TensorCores::warpgroup : TensorCores::warp, gpu);
  }
};
ORTX_CUDA_KERNEL(PackedMatMul, TensorCorePackedMatMul);

}  // namespace
}  // namespace ortx::cuda
