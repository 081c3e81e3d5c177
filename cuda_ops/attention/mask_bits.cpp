#include "registry/ops/internal/mask_bits.h"

#include "cuda_ops/kernel.h"
#include "cuda_ops/ops/helpers/rows.h"

namespace ortx::cuda {
namespace {

struct GeneralMaskBits {
  static constexpr DTypeSet kTypes{DType::boolean};

  static void launch(const MaskBits& /*op*/, Launcher& gpu) {
    const Array mask = gpu.stored_input(0);
    const Array words = gpu.output(0);
    const Array rows = with_merged_axes({mask.sliced(mask.rank() - 1, 0, 1)}, iota(mask.rank()))[0];
    gpu.for_each(words.size(), {"attention/mask_bits.cuh", "pack_mask"}, strided(rows), mask.layout.strides.back(),
                 mask.shape().back(), words.shape().back(), words);
  }
};
ORTX_CUDA_KERNEL(MaskBits, GeneralMaskBits);

}  // namespace
}  // namespace ortx::cuda
