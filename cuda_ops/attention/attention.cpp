#include <algorithm>

#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/product.h"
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

struct FlashTile {
  int warps;
  int tiles;  // Of 16 queries, in each warp.
  int keys;

  int queries() const { return 16 * tiles * warps; }
};

struct FlashAttention {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static int64_t padded_width(const Problem& problem, size_t input) {
    return round_up(problem.inputs().shape(input)[3], 16);
  }

  static int64_t shared_bytes(const FlashTile& tile, const Problem& problem) {
    const auto pitch = [&](size_t input) {
      return padded_width(problem, input) * bits_of(operand_type(problem)) / 8 + 16;
    };
    return tile.queries() * pitch(0) + 2L * tile.keys * (pitch(1) + pitch(2));
  }

  static int64_t block_count(const FlashTile& tile, const Problem& problem) {
    const Shape& q = problem.inputs().shape(0);
    return q[0] * q[1] * ceil_div(q[2], tile.queries());
  }

  // Those that fit, from the largest that still occupies every multiprocessor.
  static std::vector<FlashTile> rank_tiles(const Problem& problem) {
    const int64_t sums = needs_float32_accuracy(problem) ? 3 : 1;
    std::vector<FlashTile> tiles;
    for (const FlashTile tile :
         {FlashTile{4, 2, 64}, {8, 1, 64}, {4, 1, 64}, {4, 1, 128}, {4, 1, 32}, {2, 1, 64}, {2, 1, 32}, {2, 1, 16}}) {
      const int64_t masks = problem.inputs().has(3) ? 1 : 0;
      const int64_t registers = tile.tiles * (sums * padded_width(problem, 2) + (sums + masks) * tile.keys) / 2;
      if (shared_bytes(tile, problem) <= problem.target().shared_bytes && (registers <= 168 || tile.keys == 16))
        tiles.push_back(tile);
    }
    std::ranges::stable_partition(tiles, [&](const FlashTile& tile) {
      const bool well_used = tile.queries() <= round_up(problem.inputs().shape(0)[2], 64);
      return tile.queries() <= 64 || (well_used && block_count(tile, problem) >= 2L * problem.target().multiprocessors);
    });
    return tiles;
  }

  static Verdict suits(const ScaledAttention& op, const Problem& problem) {
    const Shape& v = problem.inputs().shape(2);
    if (problem.inputs()[1].size() == 0 || v[3] % 2 != 0) return no("there are no keys, or values of an odd width");
    if (std::max(padded_width(problem, 0), v[3]) > 256 || rank_tiles(problem).empty())
      return no("the heads are too wide");
    if (op.scale <= 0) return no("the scale is not positive");
    for (size_t i = 0; i < 3; ++i)
      if (problem.inputs()[i].size() > (1 << 30) || problem.stored_input(i).layout.strides[2] > (1 << 22))
        return no("the operands are too large for 32-bit indices");
    return yes();
  }

  static void launch(const ScaledAttention& op, Launcher& gpu) {
    const auto operand = [&](size_t i) { return with_aligned_rows(gpu.stored_input(i), operand_type(gpu), gpu); };
    const Array q = operand(0);
    const Array k = operand(1);
    const Array v = operand(2);
    const Array mask = full_mask(gpu);
    const bool exact = needs_float32_accuracy(gpu);
    const std::vector<FlashTile> tiles = rank_tiles(gpu);
    Strings names;
    for (const FlashTile& tile : tiles) names.push_back(fmt::format("{}x{}x{}", tile.warps, tile.tiles, tile.keys));
    const FlashTile tile =
        tiles[gpu.choose(fmt::format("attention {}{} q={} v={} mask={} causal={}", exact ? "exact-" : "", q.type,
                                     describe(q.shape()), describe(v.shape()), mask.type, op.causal),
                         names)];
    const std::string name = fmt::format("flash_attention<{}, {}, {}, {}, {}, {}, {}, {}, {}>", tile.warps, tile.tiles,
                                         tile.keys, padded_width(gpu, 0), padded_width(gpu, 2), exact, op.causal,
                                         op.softcap > 0, mask && mask.vector_width(3) > 1 ? 2 : 1);
    gpu.run(
        {.blocks = {block_count(tile, gpu), 1, 1}, .threads = 32 * tile.warps, .shared_bytes = shared_bytes(tile, gpu)},
        {"attention/flash.cuh", name}, strided(q), strided(k), strided(v), strided(mask),
        strided(attention_output(gpu)), divisor(ceil_div(q.shape()[2], tile.queries())), divisor(q.shape()[1]),
        divisor(q.shape()[1] / k.shape()[1]), static_cast<float>(op.scale), static_cast<float>(op.softcap),
        static_cast<int>(std::clamp<int64_t>(op.causal_offset, -q.shape()[2], k.shape()[2])), op.zero_masked_rows);
    count_attention_flops(gpu);
  }
};
ORTX_CUDA_KERNEL(ScaledAttention, FlashAttention);

}  // namespace
}  // namespace ortx::cuda
