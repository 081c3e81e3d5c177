#include "registry/ops/onnx/grouped_matmul.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

struct GeneralGroupedMatMul {
  static constexpr DTypeSet kTypes = kFloatTypes;

  static void launch(const GroupedMatMul& op, Launcher& gpu) {
    // Neighbouring threads take neighbouring columns, so constant weights are laid out that way, once.
    Array weights = gpu.stored_input(GroupedMatMul::kWeights).permuted(op.weight_order());
    if (gpu.is_constant(weights)) weights = gpu.dense(weights);
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {"ops/math/grouped_matmul.cuh", "grouped_matmul"},
                 strided(gpu.stored_input(GroupedMatMul::kRows)), strided(weights), gpu.input(GroupedMatMul::kIndices),
                 gpu.input(GroupedMatMul::kBias), strided(y), gpu.fault("a group index is out of range"));
  }
};

}  // namespace

ORTX_CUDA_KERNEL(GroupedMatMul, GeneralGroupedMatMul);

}  // namespace ortx::cuda
