#include "cuda_ops/kernel.h"
#include "registry/ops/microsoft/quantized.h"

namespace ortx::cuda {
namespace {

struct GeneralExpandCodes {
  static constexpr DTypeSet kTypes{DType::u8};

  static void launch(const ExpandCodes& op, Launcher& gpu) {
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {"ops/quantized/blocked.cuh", "expand_codes"}, strided(gpu.input(ExpandCodes::kCodes)),
                 strided(gpu.input(ExpandCodes::kScales)), strided(gpu.input(ExpandCodes::kZeroPoints)),
                 gpu.input(ExpandCodes::kBlocks), op.length, static_cast<int>(op.bits), op.block_size,
                 gpu.fault(ExpandCodes::kBadBlock), y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(ExpandCodes, GeneralExpandCodes);

}  // namespace ortx::cuda
