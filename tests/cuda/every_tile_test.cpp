// Every tile that the tile model offers for a GEMM or a convolution, at every precision.
#include "cuda_ops/matrix/simt.h"
#include "tests/support/variants.h"

namespace ortx::test {
namespace {

// A GEMM for which --tune tries a given tile.
struct Witness {
  std::string tile;              // How the launch's name starts.
  std::array<int64_t, 3> sizes;  // M, N and K.
  size_t variant;
  // Lower is better: first that the stages are reused and a persistent block gets several tiles, and then the work.
  std::pair<bool, int64_t> demerit;
};

// Every tile that the tile model offers for any GEMM of a wide range. No size is a
// multiple of a tile's. In the mma.sync kernel the count of stages is compiled in, so each count is added once.
std::map<std::string, Witness> find_tiles(cuda::TensorCores kind, Precision precision, int64_t taps,
                                          const cuda::Target& target) {
  const DType type = precision == Precision::fp16   ? DType::f16
                     : precision == Precision::bf16 ? DType::bf16
                                                    : DType::f32;
  std::map<std::string, Witness> tiles;
  const auto offer = [&](const std::string& name, const Witness& witness) {
    Witness& best = tiles.try_emplace(name, witness).first->second;
    if (witness.demerit < best.demerit) best = witness;
  };

  for (const int64_t m : {60, 100, 250, 500, 1000, 2000, 4100, 8200, 17000})
    for (const int64_t n : {24, 56, 88, 120, 184, 248, 504, 1000, 2040})
      for (const int64_t depth : {72, 200, 408, 840, 1688, 4104, 8200}) {
        const int64_t k = std::max<int64_t>(round_up(depth / taps, 8), 72);  // Of one tap.
        if (m * n * depth > int64_t{1} << 33) continue;
        const cuda::Gemm operands{.a = {0, type, Layout::dense({1, m, k})}, .b = {0, type, Layout::dense({1, n, k})}};
        const cuda::TileProblem gemm{
            .m = round_up(m, 64),
            .n = n,
            .k = k,
            .taps = taps,
            .element_bytes = operands.a.element_bytes(),
            .k_bytes = kind == cuda::TensorCores::warp ? 128 : cuda::warpgroup_k_bytes(operands),
            .operands = 1,
            .kind = kind,
            .exact = precision == Precision::model};
        const int64_t k_tiles =
            cuda::TileConfig{.kind = kind, .k_bytes = gemm.k_bytes}.k_tiles(k * gemm.element_bytes, taps);
        size_t variant = 0;
        for (const cuda::TileConfig& tile : cuda::rank_tiles(gemm, target)) {
          const bool thorough = tile.persistent
                                    ? tile.blocks(gemm.batch, m, n) > 2L * target.multiprocessors && k_tiles > 2
                                    : k_tiles / tile.split_k > tile.stages;
          const bool warp = kind == cuda::TensorCores::warp;
          const std::string name = fmt::format("{}<{}, {}, {},", warp ? "warp_gemm" : tile.warpgroup_kernel(), tile.m,
                                               tile.n, tile.cluster());
          const Witness witness{.tile = fmt::format("{} {},", name, warp ? tile.stages : tile.k_bytes),
                                .sizes = {m, n, k},
                                .variant = variant++,
                                .demerit = {!thorough, m * n * k}};
          offer(name + (tile.stores_partial_sums()    ? " in parts"
                        : tile.stationary_k_tiles > 0 ? " stationary"
                                                      : ""),
                witness);
          if (warp) offer(fmt::format("{} stages", tile.stages), witness);
        }
      }
  return tiles;
}

// An implicit GEMM of three taps, with a bias.
Sketch conv_sketch(const Tensor& image, const Tensor& weights) {
  Sketch s;
  const ValueId bias = s.constant(random(DType::f32, {weights.shape()[0]}));
  s.graph.outputs = {s.add("Conv", {s.input(image), s.constant(weights), bias}, {{"pads", Ints{0, 1, 0, 1}}})};
  return s;
}

// Without a GPU, this still proves that an H100 would be given each tile.
void check_every_tile(const std::string& op, cuda::TensorCores kind, Precision precision, size_t tiles_on_h100) {
  const Wanted wanted = kind == cuda::TensorCores::warp ? warp_gemm("Warp" + op) : warpgroup_gemm("Warpgroup" + op);
  const int64_t taps = op == "Conv" ? 3 : 1;
  const std::shared_ptr<Device> gpu = gpu_device();
  const bool is_simt = gpu && precision == Precision::model && !cuda::has_fast_tf32(target_of(*gpu));
  if (is_simt || (gpu && !wanted.applies(precision, target_of(*gpu).arch))) {
    case_state().skipped_gpu = true;
    return;
  }
  if (!gpu && compiling_devices().empty()) return;

  const cuda::Target target = gpu ? target_of(*gpu) : dry_backend(90, Compile::nothing)->target();
  const auto operand = [&](const Shape& shape, double size) {
    return gpu ? random(DType::f32, shape, -size, size) : Tensor(DType::f32, shape);
  };
  std::map<std::array<int64_t, 3>, Sketch> sketches;
  std::vector<Trial> trials;
  for (const auto& [name, witness] : find_tiles(kind, precision, taps, target)) {
    const auto [m, n, k] = witness.sizes;
    if (!sketches.contains(witness.sizes))
      sketches[witness.sizes] = taps > 1 ? conv_sketch(operand({2, k, 5, m / 10}, 1), operand({n, k, 1, taps}, 0.2))
                                         : gemm_sketch(operand({m, k}, 1), operand({k, n}, 0.2), true);
    trials.push_back({.sketch = &sketches[witness.sizes],
                      .precision = precision,
                      .wanted = wanted,
                      .variant = witness.variant,
                      .tile = witness.tile});
  }
  if (gpu) return run_on_gpu(std::move(trials));

  CHECK(trials.size() == tiles_on_h100);
  for (const Trial& trial : trials) {
    const std::string launch =
        planned_launch(*trial.sketch, precision, {.preferred_kernel = wanted.kernel, .variant = trial.variant});
    CHECK_MESSAGE(launch.starts_with(trial.tile), launch, " instead of ", trial.tile);
  }
}

TEST_CASE("every wgmma tile in fp16") { check_every_tile("MatMul", cuda::TensorCores::warpgroup, Precision::fp16, 77); }
TEST_CASE("every wgmma tile in bf16") { check_every_tile("MatMul", cuda::TensorCores::warpgroup, Precision::bf16, 77); }
TEST_CASE("every wgmma tile in tf32") { check_every_tile("MatMul", cuda::TensorCores::warpgroup, Precision::tf32, 79); }
TEST_CASE("every mma.sync tile in fp16") { check_every_tile("MatMul", cuda::TensorCores::warp, Precision::fp16, 35); }
TEST_CASE("every mma.sync tile in bf16") { check_every_tile("MatMul", cuda::TensorCores::warp, Precision::bf16, 35); }
TEST_CASE("every mma.sync tile in tf32") { check_every_tile("MatMul", cuda::TensorCores::warp, Precision::tf32, 35); }
TEST_CASE("every mma.sync tile in float32") {
  check_every_tile("MatMul", cuda::TensorCores::warp, Precision::model, 19);
}

TEST_CASE("every wgmma tile of a convolution in fp16") {
  check_every_tile("Conv", cuda::TensorCores::warpgroup, Precision::fp16, 76);
}
TEST_CASE("every wgmma tile of a convolution in bf16") {
  check_every_tile("Conv", cuda::TensorCores::warpgroup, Precision::bf16, 76);
}
TEST_CASE("every wgmma tile of a convolution in tf32") {
  check_every_tile("Conv", cuda::TensorCores::warpgroup, Precision::tf32, 76);
}
TEST_CASE("every mma.sync tile of a convolution in fp16") {
  check_every_tile("Conv", cuda::TensorCores::warp, Precision::fp16, 35);
}
TEST_CASE("every mma.sync tile of a convolution in bf16") {
  check_every_tile("Conv", cuda::TensorCores::warp, Precision::bf16, 35);
}
TEST_CASE("every mma.sync tile of a convolution in tf32") {
  check_every_tile("Conv", cuda::TensorCores::warp, Precision::tf32, 35);
}
TEST_CASE("every mma.sync tile of a convolution in float32") {
  check_every_tile("Conv", cuda::TensorCores::warp, Precision::model, 19);
}

}  // namespace
}  // namespace ortx::test
