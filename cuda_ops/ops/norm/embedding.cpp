// EmbedLayerNormalization in one launch.
#include "registry/ops/microsoft/embedding.h"

#include "cuda_ops/kernel.h"
#include "cuda_ops/ops/helpers/rows.h"

namespace ortx::cuda {
namespace {

using Embed = EmbedLayerNormalization;

struct FusedEmbedding {
  static constexpr DTypeSet kTypes{DType::i32, DType::i64};

  static RowTile tile(const Inputs& inputs) {
    const Size width = inputs.shape(Embed::kGamma)[0];
    return RowTile::plan(width, common_divisor(width, 128 / bits_of(inputs[Embed::kGamma].type())));
  }

  static Verdict claims(const Embed&, const Inputs& inputs, const Outputs& outputs, const Target&) {
    if (!outputs.has(0)) return no("nothing reads its first output");
    for (size_t i = 0; i < inputs.size(); ++i)
      if (inputs.has(i) && inputs[i].size() == 0) return no("an operand is empty");
    return tile(inputs).fits();
  }

  static void launch(const Embed& op, Launcher& gpu) {
    const Shape tokens = gpu.inputs().shape(Embed::kWordIds);
    const auto omitted = [] { return strided(Array{.layout = Layout::dense({1, 1})}); };
    const auto ids = [&](size_t i) {
      return gpu.inputs().has(i) ? strided(gpu.stored_input(i).broadcast(tokens)) : omitted();
    };
    const auto aligned = [&](size_t i) {
      return gpu.convert(gpu.stored_input(i), gpu.inputs()[i].type(), iota(gpu.inputs()[i].rank()));
    };
    const auto table = [&](size_t i) { return gpu.inputs().has(i) ? strided(aligned(i)) : omitted(); };

    const RowTile row = tile(gpu.inputs());
    const std::string name =
        fmt::format("embed_and_normalize<{}>", row.device_type(gpu.inputs()[Embed::kGamma].type()));
    gpu.run(row.grid(element_count(tokens)), {"ops/norm/embedding.cuh", name}, ids(Embed::kWordIds),
            ids(Embed::kSegmentIds), ids(Embed::kPositionIds), ids(Embed::kMask), table(Embed::kWords),
            table(Embed::kPositions), table(Embed::kSegments), aligned(Embed::kGamma), aligned(Embed::kBeta),
            gpu.stored_output(0, iota(3)), gpu.output(1), gpu.stored_output(2, iota(3)), op.normalize.epsilon,
            gpu.fault("an index is out of range"));
  }
};
ORTX_CUDA_KERNEL(EmbedLayerNormalization, FusedEmbedding);

}  // namespace
}  // namespace ortx::cuda
