#include <algorithm>

#include "cuda_ops/attention/task.cuh"
#include "cuda_ops/fields.h"
#include "cuda_ops/fusion/taps.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/wgmma.h"
#include "registry/ops/internal/quantized_attention.h"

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

// The same, or its bits if the node has them.
Array flash_mask(Launcher& gpu) {
  if (!gpu.inputs().has(ScaledAttention::kMaskBits)) return full_mask(gpu);
  const Shape& q = gpu.inputs().shape(0);
  const Array bits = gpu.input(ScaledAttention::kMaskBits);
  return bits.broadcast({q[0], q[1], q[2], bits.shape().back()});
}

// Such a mask takes registers, as many as half the scores do.
bool has_unpacked_mask(const Problem& problem) {
  return problem.inputs().has(3) && !problem.inputs().has(ScaledAttention::kMaskBits);
}

void count_attention_flops(Launcher& gpu) {
  const Shape& v = gpu.inputs().shape(2);
  gpu.count_multiply_adds(gpu.inputs()[0].size() + gpu.outputs()[0].size(), v[2]);
}

struct GeneralAttention {
  static constexpr DTypeSet kTypes = kFloatTypes;
  static constexpr int kSlice = 16;

  static void launch(const ScaledAttention& op, Launcher& gpu) {
    const Array y = attention_output(gpu);
    gpu.for_each(element_count(y.shape(), 0, 3) * ceil_div(y.shape()[3], kSlice),
                 {"attention/general.cuh", fmt::format("general_attention<{}>", kSlice)}, strided(gpu.stored_input(0)),
                 strided(gpu.stored_input(1)), strided(gpu.stored_input(2)), strided(full_mask(gpu)), strided(y),
                 op.scale, op.softcap, op.masked_score, op.causal,
                 op.offset_for(y.shape()[2], gpu.inputs().shape(1)[2]), op.zero_masked_rows, op.zero_nan_rows,
                 op.mask_replaces);
    count_attention_flops(gpu);
  }
};
ORTX_CUDA_KERNEL(ScaledAttention, GeneralAttention);

// The Roundings of roundings.cuh.
Argument roundings_of(const QuantizedAttention& op) {
  std::vector<Argument> members{static_cast<float>(op.late_scale), static_cast<float>(op.result_scale)};
  for (const std::vector<Rounding>& some : {{op.weights.value_or(Rounding{})}, op.early, op.late, {Rounding{}}})
    for (const Rounding& rounding : some)
      for (const double field : {rounding.factor, rounding.low, rounding.high})
        members.emplace_back(static_cast<float>(field));
  const std::string_view weight = !op.weights ? "None" : op.weights->to_e4m3 ? "f8e4m3fn" : "int";
  return struct_of(fmt::format("Roundings<{}, {}, {}>", op.early.size(), op.late.size(), weight), members);
}
Argument roundings_of(const ScaledAttention& /*op*/) { return roundings_of(QuantizedAttention{}); }

struct GeneralQuantizedAttention {
  static constexpr DTypeSet kTypes = kFloatTypes - DTypeSet{DType::f64};
  static constexpr int kSlice = GeneralAttention::kSlice;

  static void launch(const QuantizedAttention& op, Launcher& gpu) {
    const Array y = attention_output(gpu);
    gpu.for_each(element_count(y.shape(), 0, 3) * ceil_div(y.shape()[3], kSlice),
                 {"attention/general_quantized.cuh", fmt::format("general_quantized_attention<{}>", kSlice)},
                 strided(gpu.stored_input(0)), strided(gpu.stored_input(1)), strided(gpu.stored_input(2)),
                 strided(full_mask(gpu)), strided(y), static_cast<float>(op.scale), static_cast<float>(op.masked_score),
                 op.zero_nan_rows, roundings_of(op));
    count_attention_flops(gpu);
  }
};
ORTX_CUDA_KERNEL(QuantizedAttention, GeneralQuantizedAttention);

struct FlashTile {
  int warps;
  int tiles;  // Of 16 queries, in each warp.
  int keys;

  int queries() const { return 16 * tiles * warps; }
  std::string name() const { return fmt::format("{}x{}x{}", warps, tiles, keys); }
};

int64_t padded_width(const Problem& problem, size_t input, int64_t multiple) {
  return round_up(problem.inputs().shape(input)[3], multiple);
}

Size block_count(const FlashTile& tile, const Problem& problem) {
  const Shape& q = problem.inputs().shape(0);
  return q[0] * q[1] * ceil_div(q[2], tile.queries());
}

Verdict flash_suits(const ScaledAttention& op, const Problem& problem, int64_t widest) {
  const Shape& v = problem.inputs().shape(2);
  if (problem.inputs()[1].size() == 0 || v[3] % 2 != 0) return no("there are no keys, or values of an odd width");
  if (std::max(problem.inputs().shape(0)[3], v[3]) > widest) return no("the heads are too wide");
  if (op.scale <= 0) return no("the scale is not positive");
  for (size_t i = 0; i < 3; ++i)
    if (problem.inputs()[i].size() > (1 << 30) || problem.stored_input(i).layout.strides[2] > (1 << 22))
      return no("the operands are too large for 32-bit indices");
  return yes();
}

template <int MaskRank>
Argument task_of(const ScaledAttention& op, const FlashTile& tile, const Array& mask, const Array& y,
                 const Problem& problem) {
  const Shape& q = problem.inputs().shape(0);
  const Shape& v = problem.inputs().shape(2);

  using Task = device::AttentionTask<std::byte, MaskRank, std::byte>;  // Element types do not change its layout.
  Fields<Task> task(fmt::format("AttentionTask<{}, {}, {}>", device_name(mask.type), MaskRank, device_name(y.type)));
  task.set(&Task::mask, mask);
  task.set(&Task::y, y);
  task.set(&Task::keys, v[2]);
  task.set(&Task::causal_offset, smaller(larger(op.offset_for(q[2], v[2]), -q[2]), v[2]));
  task.set(&Task::zero_masked_rows, op.zero_masked_rows ? 1 : 0);
  task.set(&Task::zero_nan_rows, op.zero_nan_rows ? 1 : 0);
  task.set(&Task::scale, op.scale);
  task.set(&Task::softcap, op.softcap);
  task.set(&Task::masked_score, op.masked_score);
  task.set(&Task::blocks_in_head, ceil_div(q[2], tile.queries()));
  task.set(&Task::heads, q[1]);
  task.set(&Task::group, q[1] / v[1]);
  return task;
}

// What both flash kernels start from.
struct Flash {
  // `candidates` lists the tiles for a number of keys.
  Flash(const ScaledAttention& op, std::string_view kernel,
        const std::function<std::vector<FlashTile>(int64_t)>& candidates, Launcher& gpu) {
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = with_aligned_rows(gpu.stored_input(i), operand_type(gpu), gpu);
    const Shape& q = operands[0].shape();
    const Shape& v = operands[2].shape();
    const Array mask = flash_mask(gpu);
    form = fmt::format("AttentionForm<{}, {}, {}, {}{}>", needs_float32_accuracy(gpu), op.causal, op.softcap > 0,
                       has_unpacked_mask(gpu) && mask.vector_width(3) > 1 ? 2 : 1, op.mask_replaces ? ", true" : "");
    tile = gpu.choose(fmt::format("{} {} {} q=[{{}},{{}},{{}},{}] v=[{{}},{{}},{}] mask={}", kernel, form,
                                  operands[0].type, q[3], v[3], mask.type),
                      {q[0], q[1], q[2], v[1], v[2]},
                      [candidates](const Ints& sizes) { return candidates(sizes.back()); });

    y = attention_output(gpu);
    task = mask ? task_of<4>(op, tile, mask, y, gpu) : task_of<0>(op, tile, mask, y, gpu);
    grid = {.blocks = {block_count(tile, gpu), 1, 1}, .threads = 32 * tile.warps};
  }

  std::array<Array, 3> operands;
  Array y;
  std::string form;
  FlashTile tile{};
  Argument task;
  Grid grid;
};

struct WarpAttention {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static int64_t shared_bytes(const FlashTile& tile, const Problem& problem) {
    const auto pitch = [&](size_t input) {
      return padded_width(problem, input, 16) * bits_of(operand_type(problem)) / 8 + 16;
    };
    return tile.queries() * pitch(0) + 2L * tile.keys * (pitch(1) + pitch(2));
  }

  // Those that fit the registers and the shared memory.
  static std::vector<FlashTile> candidates(const Problem& problem) {
    const int64_t sums = needs_float32_accuracy(problem) ? 3 : 1;
    const int64_t masks = has_unpacked_mask(problem) ? 1 : 0;
    std::vector<FlashTile> tiles;
    for (const FlashTile tile : {FlashTile{4, 1, 64}, {4, 1, 32}, {4, 2, 64}, {2, 1, 32}, {2, 1, 16}}) {
      const int64_t registers = tile.tiles * (sums * padded_width(problem, 2, 16) + (sums + masks) * tile.keys) / 2;
      if (shared_bytes(tile, problem) <= problem.target().shared_bytes && (registers <= 168 || tile.keys == 16))
        tiles.push_back(tile);
    }
    return tiles;
  }

  static Verdict suits(const ScaledAttention& op, const Problem& problem) {
    return candidates(problem).empty() ? no("the heads are too wide") : flash_suits(op, problem, 256);
  }

  template <class Op>
  static void launch(const Op& op, Launcher& gpu) {
    Flash flash(op, "warp attention", [tiles = candidates(gpu)](int64_t) { return tiles; }, gpu);
    const FlashTile tile = flash.tile;
    const auto& [q, k, v] = flash.operands;
    flash.grid.shared_bytes = shared_bytes(tile, gpu);
    const std::string name = fmt::format("flash_attention<{}, {}, {}, {}, {}, {}>", flash.form, tile.warps, tile.tiles,
                                         tile.keys, padded_width(gpu, 0, 16), padded_width(gpu, 2, 16));
    gpu.run(flash.grid, {"attention/flash.cuh", name}, strided(q), strided(k), strided(v), flash.task, roundings_of(op),
            take_tap(flash.y, flash.grid.blocks[0], gpu));
    count_attention_flops(gpu);
  }
};
ORTX_CUDA_KERNEL(ScaledAttention, WarpAttention);
ORTX_CUDA_KERNEL(QuantizedAttention, WarpAttention);

// KV tiles of equal size, so that the last is not nearly empty.
int even_tile(int64_t keys, int64_t most) {
  return static_cast<int>(round_up(ceil_div(keys, ceil_div(keys, most)), 16));
}

struct WarpgroupAttention {
  static constexpr DTypeSet kTypes = WarpAttention::kTypes;
  static constexpr int kPriority = 1;

  static Verdict suits(const ScaledAttention& op, const Problem& problem) {
    if (problem.target().arch != 90 || !is_half(operand_type(problem))) return no("it needs sm_90 and 16-bit operands");
    return flash_suits(op, problem, 128);
  }

  static std::vector<FlashTile> candidates(int64_t value_width, int64_t keys) {
    const auto even = std::bind_front(even_tile, keys);
    std::vector<FlashTile> tiles{{4, 1, even(128)}, {4, 1, even(64)}, {8, 1, even(128)}, {8, 1, even(64)}};
    if (value_width > 64) std::swap(tiles[0], tiles[1]);
    return tiles;
  }

  template <class Op>
  static void launch(const Op& op, Launcher& gpu) {
    Flash flash(op, "warpgroup attention", std::bind_front(candidates, padded_width(gpu, 2, 64)), gpu);
    const FlashTile tile = flash.tile;
    const auto& [q, k, v] = flash.operands;
    const int64_t width = padded_width(gpu, 0, 64);
    const int64_t value_width = padded_width(gpu, 2, 64);
    const Size stages = smaller(ceil_div(k.shape()[2], tile.keys), 2);
    const int64_t registers = (value_width + tile.keys * (has_unpacked_mask(gpu) ? 2 : 1)) / 2 + 60;
    flash.grid.shared_bytes = 1024 + 2 * (tile.queries() * width + stages * tile.keys * (width + value_width));
    flash.grid.blocks_per_multiprocessor = static_cast<int>(std::max<int64_t>(512 / registers * 4 / tile.warps, 1));
    flash.grid.waits_itself = true;
    const auto map = [](const Array& array, int64_t rows) { return TensorMap{array, {1, 1, rows, 64}, 128}; };
    const Function function{
        "attention/warpgroup.cuh",
        fmt::format("warpgroup_attention<{}, {}, {}, {}, {}, {}, Scores, Values>", flash.form, tile.queries(),
                    tile.keys, width / 64, value_width / 64, device_name(q.type)),
        define_wgmma("Scores", q.type, tile.keys) + define_wgmma("Values", q.type, 64, WgmmaLeft::registers)};
    gpu.run(flash.grid, function, map(q, tile.queries()), map(k, tile.keys), map(v, tile.keys), flash.task,
            roundings_of(op), take_tap(flash.y, flash.grid.blocks[0], gpu));
    count_attention_flops(gpu);
  }
};
ORTX_CUDA_KERNEL(ScaledAttention, WarpgroupAttention);
ORTX_CUDA_KERNEL(QuantizedAttention, WarpgroupAttention);

struct PersistentAttention {
  static constexpr DTypeSet kTypes = WarpAttention::kTypes;
  static constexpr int kPriority = 2;
  static constexpr int64_t kLongSequence = 1024;

  static Verdict suits(const ScaledAttention& op, const Problem& problem) {
    if (const Verdict verdict = WarpgroupAttention::suits(op, problem); !verdict) return verdict;
    if (problem.inputs().shape(2)[3] % 4 != 0) return no("the values are not a multiple of 4 wide");
    if (problem.inputs().shape(0)[2] <= 64) return no("there are too few queries for a second warpgroup");
    if (problem.epilogue().quantizer) return no("it cannot quantise what it stores");
    if (has_unpacked_mask(problem) && problem.inputs().shape(1)[2] <= 128)
      return no("with one KV tile, nothing would hide the loads of its mask");
    return block_count({.warps = 8, .tiles = 1}, problem) >= problem.target().multiprocessors / 2
               ? yes()
               : no("there is too little work for persistent blocks");
  }

  // A third warpgroup keeps the tensor cores busier, where long sequences leave it work and narrow heads registers.
  static std::vector<FlashTile> candidates(bool suits_three, int64_t keys) {
    const int even = even_tile(keys, 128);
    std::vector<FlashTile> tiles{{8, 1, even}, {12, 1, suits_three ? even : even_tile(keys, 64)}};
    if (suits_three && keys >= kLongSequence) std::swap(tiles[0], tiles[1]);
    return tiles;
  }

  static void launch(const ScaledAttention& op, Launcher& gpu) {
    const bool suits_three = std::max(padded_width(gpu, 0, 64), padded_width(gpu, 2, 64)) == 64 &&
                             !has_unpacked_mask(gpu) &&
                             block_count({.warps = 12, .tiles = 1}, gpu) >= 4 * gpu.target().multiprocessors;
    Flash flash(op, fmt::format("persistent attention three={}", suits_three), std::bind_front(candidates, suits_three),
                gpu);
    const FlashTile tile = flash.tile;
    const auto& [q, k, v] = flash.operands;
    const int64_t width = padded_width(gpu, 0, 64);
    const int64_t value_width = padded_width(gpu, 2, 64);
    const int groups = tile.warps / 4;
    const int64_t fixed_bytes = 1024 + 4 * tile.queries() * width;
    const int64_t stage_bytes = 2 * tile.keys * (width + value_width);
    const int64_t stages = std::min<int64_t>((gpu.target().shared_bytes - fixed_bytes) / stage_bytes, 4);
    const Size items = flash.grid.blocks[0];
    const Grid grid{.blocks = {smaller(items, gpu.target().multiprocessors), 1, 1},
                    .threads = 128 * (groups + 1),
                    .shared_bytes = fixed_bytes + stages * stage_bytes,
                    .waits_itself = true};
    const auto map = [](const Array& array, int64_t rows) { return TensorMap{array, {1, 1, rows, 64}, 128}; };
    const Function function{
        "attention/persistent.cuh",
        fmt::format("persistent_attention<{}, {}, {}, {}, {}, {}, {}, FirstScores, Scores, Values>", flash.form, groups,
                    tile.keys, stages, width / 64, value_width / 64, device_name(q.type)),
        define_first_wgmma("FirstScores", q.type, tile.keys) + define_wgmma("Scores", q.type, tile.keys) +
            define_wgmma("Values", q.type, 64, WgmmaLeft::registers)};
    gpu.run(grid, function, map(q, tile.queries()), map(k, tile.keys), map(v, tile.keys), flash.task, int32(items));
    count_attention_flops(gpu);
  }
};
ORTX_CUDA_KERNEL(ScaledAttention, PersistentAttention);

}  // namespace
}  // namespace ortx::cuda
