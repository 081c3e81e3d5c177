#include "cuda_ops/matrix/skinny.h"

#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/skinny_arguments.cuh"
#include "registry/ops/onnx/matmul.h"

namespace ortx::cuda {
namespace {

constexpr int64_t kWarps = 8;
constexpr int64_t kFewestWeights = 1 << 16;  // With fewer, a launch is all that any kernel costs.

struct SkinnyTile {
  int tiles;  // Of 16 features.
  int depth;  // Loads in flight for each feature.

  std::string name() const { return fmt::format("{}x{}", tiles, depth); }
};

// More features to a block read x less often, which matters once x is as large as their weights. But there must be
// blocks enough for every multiprocessor.
std::vector<SkinnyTile> rank_skinny_tiles(int64_t rows, int64_t n, int64_t k, int64_t bits, const Target& target) {
  const int64_t most_loads = bits == 16 ? 8 : 4;  // What the registers hold.
  const int64_t loads_for_k = ceil_div(k * bits, kWarps * 4 * 128);
  std::vector<SkinnyTile> ranked;
  for (const int tiles : {1, 2, 4})
    ranked.push_back({tiles, static_cast<int>(std::min(loads_for_k, most_loads / tiles))});

  const int wanted = bits == 16 ? (rows > 8 ? 2 : 1) : (rows > 8 ? 4 : 2);
  size_t best = 0;
  while (ranked[best].tiles < wanted && 10 * n >= 9L * 32 * ranked[best].tiles * target.multiprocessors) ++best;
  std::swap(ranked[0], ranked[best]);
  return ranked;
}

struct SkinnyMatMul {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};
  static constexpr int kPriority = 3;

  static Verdict suits(const MatMul& /*op*/, const Problem& problem) {
    const Tensor& weights = problem.inputs()[1];
    if (!is_half(operand_type(problem))) return no("it needs 16-bit operands");
    if (weights.rank() != 2 || !problem.is_constant(problem.stored_input(1)) || weights.size() < kFewestWeights)
      return no("the right operand is not one large matrix of weights");
    if (weights.shape()[0] % 8 != 0) return no("K is not a multiple of 8");
    if (problem.inputs()[0].size() > kSkinnyRows * weights.shape()[0]) return no("there are more than 16 rows");
    return tensor_cores_suit(TensorCores::warp, problem);
  }

  static void launch(const MatMul& /*op*/, Launcher& gpu) {
    const Gemm gemm = matmul_operands(gpu);
    using Weights = device::PlainWeights<std::byte>;
    Fields<Weights> weights(fmt::format("PlainWeights<{}>", device_name(gemm.b.type)));
    weights.set(&Weights::values, gemm.b);
    weights.set(&Weights::stride, gemm.b.layout.strides[1]);
    launch_skinny_gemm(gemm.a.reshaped({gemm.m, gemm.k()}), {.argument = weights, .constant = true}, gpu);
  }
};
ORTX_CUDA_KERNEL(MatMul, SkinnyMatMul);

}  // namespace

void launch_skinny_gemm(const Array& x, const SkinnyWeights& weights, Launcher& gpu) {
  const Ints order = iota(gpu.outputs()[0].rank());
  const Array y = gpu.stored_output(0, order);
  const Store store = make_store(gpu.epilogue(), y, order, 4);
  const Size m = x.shape()[0];
  const Size k = x.shape()[1];
  const int64_t rows = m > 8 ? 16 : 8;
  const SkinnyTile tile =
      gpu.choose(fmt::format("skinny {} bits={} rows={} columns={{}} depth={{}}", x.type, weights.bits, rows),
                 {store.columns, k}, [rows, bits = weights.bits, target = gpu.target()](const Ints& sizes) {
                   return rank_skinny_tiles(rows, sizes[0], sizes[1], bits, target);
                 });

  using device::SkinnySizes;
  Fields<SkinnySizes> sizes;
  sizes.set(&SkinnySizes::x_stride, x.layout.strides[0]);
  sizes.set(&SkinnySizes::m, m);
  sizes.set(&SkinnySizes::n, store.columns);
  sizes.set(&SkinnySizes::k, k);
  sizes.set(&SkinnySizes::weights_are_constant, weights.constant ? 1 : 0);
  const Grid grid{.blocks = {ceil_div(store.columns, 16 * tile.tiles), ceil_div(m, rows), 1},
                  .threads = 32 * kWarps,
                  .blocks_per_multiprocessor = 2,
                  .waits_itself = true};
  gpu.run(grid,
          {"matrix/skinny_gemm.cuh", fmt::format("skinny_gemm<{}, {}, {}>", tile.tiles, rows / 8, tile.depth),
           store.definitions},
          x, weights.argument, sizes, store.argument);
  gpu.count_multiply_adds(y.size(), k);
}

}  // namespace ortx::cuda
