#include "registry/ops/onnx/pack.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

void launch_along_axis(const char* function, const CodePacking& packing, Launcher& gpu) {
  const auto three_axes = [&](const Array& array) {
    const Rows rows = rows_along(array.shape(), packing.axis);
    return strided(array.reshaped({rows.outer, rows.length, rows.inner}));
  };
  const Array y = gpu.output(0);
  gpu.for_each(y.size(), {"ops/quantized/pack.cuh", function}, three_axes(gpu.input(0)),
               static_cast<uint64_t>(packing.radix), packing.group_size, packing.group_bits, three_axes(y));
}

struct GeneralPack {
  static constexpr DTypeSet kTypes{DType::u8};
  static void launch(const Pack& op, Launcher& gpu) { launch_along_axis("pack_word", op.packing, gpu); }
};

struct GeneralUnpack {
  static constexpr DTypeSet kTypes{DType::u8, DType::u32};
  static void launch(const Unpack& op, Launcher& gpu) { launch_along_axis("unpack_code", op.packing, gpu); }
};

}  // namespace

ORTX_CUDA_KERNEL(Pack, GeneralPack);
ORTX_CUDA_KERNEL(Unpack, GeneralUnpack);

}  // namespace ortx::cuda
