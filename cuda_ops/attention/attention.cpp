#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/operands.h"
#include "registry/ops/scaled_attention.h"

namespace ortx::cuda {
namespace {

// Heads lie side by side, as the projection that follows wants them.
Array attention_output(Launcher& gpu) {
  return gpu.stored_output(0, gpu.wants_row_major(0) ? iota(4) : Ints{0, 2, 1, 3});
}

Array full_mask(const Problem& problem) {
  const Shape& q = problem.inputs().shape(0);
  const Array& mask = problem.stored_input(3);
  return mask ? mask.broadcast({q[0], q[1], q[2], problem.inputs().shape(1)[2]}) : mask;
}

void count_attention_flops(Launcher& gpu) {
  const Shape& v = gpu.inputs().shape(2);
  gpu.count_flops(2.0 * static_cast<double>(v[2]) *
                  static_cast<double>(gpu.inputs()[0].size() + gpu.outputs()[0].size()));
}

struct GeneralAttention {
  static constexpr DTypeSet kTypes = kFloatTypes;
  static constexpr int kSlice = 16;

  static void launch(const ScaledAttention& op, Launcher& gpu) {
    const Array y = attention_output(gpu);
    gpu.for_each(element_count(y.shape(), 0, 3) * ceil_div(y.shape()[3], kSlice),
                 {"attention/general.cuh", fmt::format("general_attention<{}>", kSlice)}, strided(gpu.stored_input(0)),
                 strided(gpu.stored_input(1)), strided(gpu.stored_input(2)), strided(full_mask(gpu)), strided(y),
                 op.scale, op.softcap, op.causal, op.causal_offset, op.zero_masked_rows);
    count_attention_flops(gpu);
  }
};
ORTX_CUDA_KERNEL(ScaledAttention, GeneralAttention);

}  // namespace
}  // namespace ortx::cuda
