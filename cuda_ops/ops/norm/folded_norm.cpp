#include "registry/ops/internal/folded_norm.h"

#include "cuda_ops/fusion/expression.h"
#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

struct GeneralFoldNorm {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static void launch(const FoldNorm& op, Launcher& gpu) {
    const Array weights = gpu.stored_input(0);
    const Array scale = gpu.input(1);
    const Size columns = weights.shape()[1];
    const Array means = op.centres ? gpu.scratch(DType::f32, Shape{columns}) : Array{};
    if (means || gpu.outputs().has(1))
      gpu.for_each(columns, {"ops/norm/folded_norm.cuh", "fold_column"}, strided(weights), scale, gpu.input(2),
                   gpu.input(3), means, gpu.output(1));

    Expression folded{.operands = {weights}, .result = "widen(x0)"};
    const auto apply = [&](char operation, const Array& operand) {
      folded.result += fmt::format(" {} widen(x{})", operation, folded.operands.size());
      folded.operands.push_back(operand);
    };
    if (scale) apply('*', scale.reshaped({scale.size(), 1}));
    if (means) apply('-', means);
    launch_expression(folded, gpu.stored_output(0, weights.layout.order()), gpu);
  }
};
ORTX_CUDA_KERNEL(FoldNorm, GeneralFoldNorm);

}  // namespace
}  // namespace ortx::cuda
