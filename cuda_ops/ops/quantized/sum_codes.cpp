#include "cuda_ops/ops/reduce/reduce.h"
#include "registry/ops/internal/quantized.h"

namespace ortx::cuda {
namespace {

void sum_codes(const SumCodes& op, Launcher& gpu, Passes passes) {
  const Array& codes = gpu.stored_input(0);
  reduce(gpu, codes, op.axes, reducer_for({}, codes), gpu.stored_output(0, codes.layout.order()), passes);
}

using SerialSumCodes = InPasses<SumCodes, sum_codes, kIntegerCodes>::Serial;
using CooperativeSumCodes = InPasses<SumCodes, sum_codes, kIntegerCodes>::Cooperative;
ORTX_CUDA_KERNEL(SumCodes, SerialSumCodes);
ORTX_CUDA_KERNEL(SumCodes, CooperativeSumCodes);

}  // namespace
}  // namespace ortx::cuda
