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

// Rows of an embedding table, read as they are stored.
struct PackedEmbedding {
  static constexpr DTypeSet kTypes{DType::u8, DType::u4, DType::i4};
  static constexpr bool kPortable = true;

  static int bits_in(const GatherBlockQuantized& op, DType type) {
    return type == DType::u8 ? static_cast<int>(op.bits) : bits_of(type);
  }

  static Verdict claims(const GatherBlockQuantized& op, const Inputs& inputs, const Outputs& outputs, const Target&) {
    const Shape& table = inputs.shape(0);
    if (table.size() != 2 || normalize_axis(op.gather_axis, 2) != 0 || normalize_axis(op.quantize_axis, 2) != 1 ||
        op.block_size == 0)
      return no("it does not gather the rows of a matrix with blocks along them");
    const Shape blocks{table[0], ceil_div(outputs.shape(0).back(), op.block_size)};
    return inputs.shape(2) == blocks && inputs[2].type() != DType::f64 ? yes()
                                                                       : no("its scales broadcast, or are float64");
  }

  static void launch(const GatherBlockQuantized& op, Launcher& gpu) {
    const DType type = gpu.inputs()[0].type();
    const int bits = bits_in(op, type);
    const auto bytes = [&](size_t i) { return type == DType::u8 ? gpu.input(i) : gpu.packed_input(i); };
    const Size blocks = gpu.inputs().shape(2)[1];
    const Array y = gpu.output(0);
    const std::string name =
        fmt::format("gather_packed_rows<{}, {}, {}>", bits, type == DType::i4, type == DType::u8 ? 1 << (bits - 1) : 0);
    gpu.for_each(y.size(), {"ops/quantized/blocked.cuh", name}, bytes(0), gpu.input(1), strided(gpu.input(2)), bytes(3),
                 type == DType::u8 ? round_up(blocks, 8 / bits) : blocks, y.shape().back(), op.block_size, y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(GatherBlockQuantized, PackedEmbedding);
ORTX_CUDA_KERNEL(ExpandCodes, GeneralExpandCodes);

}  // namespace ortx::cuda
