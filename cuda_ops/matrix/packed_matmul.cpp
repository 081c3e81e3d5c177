// MatMul with weights of 2, 4 or 8 bits, which stay packed on the device.
#include "registry/ops/internal/packed_matmul.h"

#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/skinny.h"
#include "cuda_ops/matrix/skinny_arguments.cuh"

namespace ortx::cuda {
namespace {

constexpr const char* kHeader = "matrix/packed_weights.cuh";
// Up to here, reading the codes again for each 16 rows is cheaper than writing the weights out.
constexpr int64_t kMostRowsFromCodes = 4 * kSkinnyRows;

SkinnyWeights packed_weights(const PackedMatMul& op, Launcher& gpu) {
  const Array stored = gpu.stored_input(PackedMatMul::kCodes);
  const Array codes = with_aligned_rows(stored, stored.type, gpu);
  const Array scales = gpu.input(PackedMatMul::kScales);
  const Array zeros = gpu.input(PackedMatMul::kZeroPoints);

  using Weights = device::PackedWeights<std::byte, 0, 0, std::byte>;  // Its parameters do not change its layout.
  Fields<Weights> weights(fmt::format("PackedWeights<{}, {}, {}, {}>", device_name(scales.type), op.expand.bits,
                                      op.expand.block_size, device_name(zeros.type)));
  weights.set(&Weights::codes, codes);
  weights.set(&Weights::scales, scales);
  weights.set(&Weights::zero_points, zeros);
  weights.set(&Weights::code_stride, codes.layout.strides[0]);
  weights.set(&Weights::scale_stride, scales.shape()[1]);
  if (zeros) weights.set(&Weights::zero_stride, zeros.shape()[1]);
  return {.argument = weights,
          .bits = op.expand.bits,
          .constant = gpu.is_constant(codes) && gpu.is_constant(scales) && (!zeros || gpu.is_constant(zeros))};
}

struct GeneralPackedMatMul {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16};

  static void launch(const PackedMatMul& op, Launcher& gpu) {
    const Ints order = iota(gpu.outputs()[0].rank());
    const Array y = gpu.stored_output(0, order);
    const Store store = make_store(gpu.epilogue(), y, order, 1);
    gpu.for_each(y.size(), {kHeader, "general_packed_matmul", store.definitions}, gpu.input(0),
                 packed_weights(op, gpu).argument, store.columns, op.expand.length, store.argument);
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
    return tensor_cores_suit(TensorCores::warp, problem);
  }

  static void launch(const PackedMatMul& op, Launcher& gpu) {
    const int64_t k = op.expand.length;
    const Size n = gpu.outputs().shape(0).back();
    const Size m = gpu.inputs()[0].size() / k;
    const Array x = gpu.dense(gpu.stored_input(0)).reshaped({m, k});
    const SkinnyWeights weights = packed_weights(op, gpu);
    if (m <= kMostRowsFromCodes) return launch_skinny_gemm(x, weights, gpu);

    // One layer's weights at a time are written out, into the arena.
    const Array expanded = gpu.scratch(x.type, Shape{1, n, k});
    gpu.for_each(n * (k / 8), {kHeader, "expand_weights"}, weights.argument, divisor(k / 8), expanded);
    const Ints order = iota(gpu.outputs()[0].rank());
    const Gemm gemm{.a = x.reshaped({1, m, k}),
                    .b = expanded,
                    .m = m,
                    .n = n,
                    .output = gpu.stored_output(0, order),
                    .order = order,
                    .epilogue = gpu.epilogue()};
    launch_gemm(gemm, gpu.target().arch == 90 ? TensorCores::warpgroup : TensorCores::warp, gpu);
  }
};
ORTX_CUDA_KERNEL(PackedMatMul, TensorCorePackedMatMul);

}  // namespace
}  // namespace ortx::cuda
