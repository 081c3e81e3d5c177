#include "cuda_ops/matrix/prompt_gemm.h"

#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/skinny_arguments.cuh"
#include "cuda_ops/matrix/wgmma.h"
#include "cuda_ops/ops/indexing/moving.h"
#include "registry/ops/onnx/matmul.h"

namespace ortx::cuda {
namespace {

using device::kPromptFeatures;

struct PromptTile {
  int tokens;
  int split_k;

  template <class Int>
  Int clusters(Int m, Int n) const {
    return ceil_div(m, tokens) * ceil_div(n, kPromptFeatures);
  }
  std::string name() const { return fmt::format("{}/{}", tokens, split_k); }
};

std::vector<PromptTile> rank_prompt_tiles(int64_t m, int64_t n, int64_t k, int bits, const Target& target) {
  constexpr int64_t kL2BytesPerCycle = 44;  // For each multiprocessor, while all are reading.
  constexpr int64_t kStoreCyclesPerToken = 16;
  constexpr int64_t kSplitCyclesPerToken = 32;
  constexpr int64_t kStartCycles = 2000;
  const auto cycles = [&](const PromptTile& tile) {
    // For each 64 of K, the tensor cores or the L2 cache set the pace.
    const int64_t bytes = 128 * tile.tokens + kPromptFeatures * 8 * bits;
    const int64_t mainloop =
        ceil_div(k, 64L * tile.split_k) * std::max<int64_t>(4L * tile.tokens, bytes / kL2BytesPerCycle);
    const int64_t epilogue =
        tile.tokens * (kStoreCyclesPerToken / tile.split_k + (tile.split_k > 1 ? kSplitCyclesPerToken : 0));
    const int64_t size = tile.split_k;
    const int64_t at_once =
        size > 2 ? target.clusters_at_once * target.largest_cluster / size : target.multiprocessors / size;
    return ceil_div(tile.clusters(m, n), at_once) * (kStartCycles + mainloop + epilogue);
  };

  std::vector<PromptTile> tiles;
  for (const int split_k : {1, 2, 4})
    for (const int tokens : {256, 128})
      if (split_k <= target.largest_cluster && (split_k == 1 || k >= 256L * split_k))
        tiles.push_back({tokens, split_k});
  std::ranges::stable_sort(tiles, {}, cycles);
  return tiles;
}

// Whether it beats the general GEMM, for so many rows and plain weights of this size and type.
Verdict prompt_gemm_suits(Size rows, Size n, Size k, DType type, const Target& target) {
  // Outside these, the general GEMM has tiles enough, and its persistent blocks hide their epilogues.
  constexpr int64_t kFewestWeights = 1 << 22;
  constexpr int64_t kShortestSum = 4096;
  constexpr int64_t kFewestRows = 256;
  constexpr int64_t kMostRows = 1024;
  if (target.arch != 90) return no("it needs sm_90");
  if (n * k < kFewestWeights || n % 8 != 0 || !is_half(type)) return no("the weights are not large, and of 16 bits");
  if (k < kShortestSum) return no("the sums are too short to be worth splitting");
  if (rows < kFewestRows || rows > kMostRows) return no("it takes {} to {} rows", kFewestRows, kMostRows);
  return PromptTile{.tokens = 256}.clusters(rows, n) <= target.multiprocessors ? yes() : no("it needs a second wave");
}

struct PromptMatMul {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};
  static constexpr int kPriority = 3;

  static Verdict suits(const MatMul& /*op*/, const Problem& problem) {
    const Shape& weights = problem.inputs().shape(1);
    if (weights.size() != 2 || !problem.is_constant(problem.stored_input(1)) || weights[0] == 0)
      return no("the right operand is not one matrix of weights");
    const Size rows = problem.inputs()[0].size() / weights[0];
    const Verdict verdict = prompt_gemm_suits(rows, weights[1], weights[0], operand_type(problem), problem.target());
    return verdict ? tensor_cores_suit(TensorCores::warpgroup, problem) : verdict;
  }

  static void launch(const MatMul& /*op*/, Launcher& gpu) {
    launch_prompt_gemm({.x = matmul_operands(gpu).a,
                        .weights = plain_weights(right_matrix(gpu), operand_type(gpu), gpu),
                        .epilogue = gpu.epilogue()},
                       gpu);
  }
};
ORTX_CUDA_KERNEL(MatMul, PromptMatMul);

}  // namespace

void launch_prompt_gemm(const PromptGemm& gemm, Launcher& gpu) {
  const Array& x = gemm.x;
  const StreamedWeights& weights = gemm.weights;
  const Ints order = iota(gpu.outputs()[0].rank());
  const Store store = make_store(gemm.epilogue, gpu.stored_output(0, order), order, 8);
  const Size m = x.shape()[1];
  const Size n = store.columns;
  const Size k = x.shape()[2];
  const int bits = static_cast<int>(weights.bits);
  const PromptTile tile = gpu.choose(fmt::format("prompt {} bits={} rows={{}} columns={{}} depth={{}}", x.type, bits),
                                     {round_up(m, 128), n, k}, [bits, target = gpu.target()](const Ints& sizes) {
                                       return rank_prompt_tiles(sizes[0], sizes[1], sizes[2], bits, target);
                                     });

  const int64_t stage_bytes = device::prompt_stage_bytes(tile.tokens, bits) + 16;  // With its two barriers.
  const int64_t stages = gpu.target().shared_bytes / stage_bytes;
  const Grid grid{.blocks = {tile.clusters(m, n) * tile.split_k, 1, 1},
                  .threads = 3 * 128,
                  .shared_bytes = stages * stage_bytes,
                  .cluster = {tile.split_k, 1, 1},
                  .waits_itself = true};
  const Array rows = weights.rows.reshaped({1, n, weights.rows.shape().back()});
  const TensorMap weight_map = bits == 4
                                   ? TensorMap{as_words(rows, 4), {1, kPromptFeatures, device::prompt_tile_k(4) / 8}}
                                   : TensorMap{rows, {1, kPromptFeatures, 64}, 128};
  const Function function{
      "matrix/prompt_gemm.cuh", fmt::format("prompt_gemm<{}, {}, {}, Mma>", tile.tokens, stages, tile.split_k),
      define_wgmma("Mma", x.type, tile.tokens, bits == 4 ? WgmmaLeft::unpacked_weights : WgmmaLeft::shared_memory) +
          store.definitions};
  gpu.run(grid, function, TensorMap{x, {1, tile.tokens, 64}, 128}, weight_map, weights.argument, int32(m), int32(n),
          int32(k), divisor(ceil_div(m, tile.tokens)), store.argument);
  gpu.count_multiply_adds(m * n, k);
}

}  // namespace ortx::cuda
