#include "cuda_ops/matrix/skinny.h"

#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/skinny_arguments.cuh"
#include "registry/ops/onnx/matmul.h"

namespace ortx::cuda {
namespace {

using device::kStepBytes;
using device::kTileRows;

constexpr int64_t kFewestWeights = 1 << 16;  // With fewer, a launch is all that any kernel costs.
constexpr int64_t kLargestSize = 1 << 26;    // Strides in bytes are 32-bit.
constexpr int64_t kReservedBytes = 2048;     // Of shared memory: the driver's, and the kernel's static part.

struct WarpSplit {
  int64_t k_warps;

  std::string name() const { return fmt::format("k{}", k_warps); }
};

// Tiles come to a block in groups. Large groups need fewer barriers, but the blocks' shares must be even.
std::vector<WarpSplit> rank_warp_splits(int64_t warps, int64_t tiles, int64_t steps, int64_t multiprocessors) {
  const auto cost = [&](const WarpSplit& split) {
    const int64_t rounds = ceil_div(ceil_div(tiles, warps / split.k_warps), multiprocessors);
    return rounds * (ceil_div(steps, split.k_warps) + 1);  // Finishing a group costs about a step.
  };
  std::vector<WarpSplit> splits;
  for (int64_t k_warps = warps; k_warps >= 1; k_warps /= 2) splits.push_back({k_warps});
  std::ranges::stable_sort(splits, {}, cost);
  return splits;
}

// A block for one row, or for few weights, leaves room for the next kernel's beside it. Two blocks of one kernel may
// then land on the same multiprocessor, which with several rows costs more than the overlap gains.
struct BlockShape {
  static constexpr int64_t kFewWeights = 1 << 21;
  // From this many, unpacking sets the pace, and a multiprocessor needs 16 warps to keep up with memory.
  static constexpr int64_t kManyPackedWeights = 3 << 23;
  static constexpr int64_t kRoomForSixteenWarps = 227 << 10;
  static constexpr int64_t kMostStages = 10;
  static constexpr int64_t kRowBytes = 4 << 10;  // The unit in which x is given room.

  int per_multiprocessor;  // How many blocks there is room for,
  int own_blocks = 1;      // and how many of them are this kernel's.
  int64_t warps = 8;
  int64_t stages;
  int split_k = 1;
  Size panel_steps;
  Size shared_bytes;

  BlockShape(const StreamedWeights& weights, int64_t rows, Size tiles, Size steps, const Target& target) {
    const Size count = tiles * steps * (kTileRows * kStepBytes * 8 / weights.bits);
    per_multiprocessor = rows == 1 || count < kFewWeights ? 2 : 1;
    if (weights.bits < 8 && is_half(weights.type) && count >= kManyPackedWeights) {
      if (rows == 1)
        own_blocks = 2;
      else if (target.shared_bytes >= kRoomForSixteenWarps)
        warps = 16;
    }
    const int64_t stage = warps * device::slot_bytes(weights.strip_bytes);
    const int64_t fixed = rows * (warps * device::kPartialPitch * 4 + device::kPanelPadding);
    const int64_t step_of_x = rows * kStepBytes * bits_of(weights.type) / weights.bits;
    const bool takes_long_rows = per_multiprocessor == 1 && steps * step_of_x > rows * kRowBytes;
    const int64_t wanted_for_x = rows * kRowBytes * (rows == 1 ? 4 : takes_long_rows ? 2 : 1);
    const int64_t share = target.shared_bytes / per_multiprocessor - kReservedBytes;
    const int64_t budget =
        std::min(std::max(share, fixed + 2 * stage + wanted_for_x), target.shared_bytes - kReservedBytes);
    stages = std::clamp<int64_t>((budget - fixed - wanted_for_x) / stage, 2, kMostStages);

    const int64_t room = std::max<int64_t>((budget - fixed - stages * stage) / step_of_x, 1);
    const int largest = std::min(target.largest_cluster, 4 * per_multiprocessor);
    while (rows > 1 && split_k < largest && steps > room * split_k) split_k *= 2;
    const Size own_steps = ceil_div(steps, split_k);
    panel_steps = ceil_div(own_steps, ceil_div(own_steps, room));
    shared_bytes = stages * stage + fixed + panel_steps * step_of_x;
  }

  // Large clusters of blocks that fill a multiprocessor leave some over.
  int64_t clusters(const Target& target) const {
    const bool is_large = per_multiprocessor == 1 && split_k > 2;
    const int usable = is_large ? target.clusters_at_once * target.largest_cluster : target.multiprocessors;
    return std::max(own_blocks * usable / split_k, 1);
  }
};

// One row is converted as it is staged.
Array as_rows(const Array& x, DType type, Launcher& gpu) {
  const Size k = x.shape().back();
  const Shape shape{x.size() / k, k};
  return with_aligned_rows((x.layout.reshaped(shape) ? x : gpu.dense(x)).reshaped(shape), shape[0] == 1 ? x.type : type,
                           gpu);
}

struct SkinnyMatMul {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};
  static constexpr int kPriority = 3;

  static Verdict suits(const MatMul& /*op*/, const Problem& problem) {
    const Tensor& weights = problem.inputs()[1];
    if (weights.rank() != 2 || !problem.is_constant(problem.stored_input(1)) || weights.size() < kFewestWeights)
      return no("the right operand is not one large matrix of weights");
    if (problem.inputs()[0].size() > kSkinnyRows * weights.shape()[0]) return no("there are more than 16 rows");
    return skinny_suits(weights.shape()[1], weights.shape()[0], problem.target());
  }

  static void launch(const MatMul& /*op*/, Launcher& gpu) {
    launch_skinny_gemm({.x = gpu.stored_input(0),
                        .weights = {plain_weights(right_matrix(gpu), operand_type(gpu), gpu)},
                        .epilogue = gpu.epilogue()},
                       gpu);
  }
};
ORTX_CUDA_KERNEL(MatMul, SkinnyMatMul);

}  // namespace

StreamedWeights plain_weights(const Array& rows, DType type, Launcher& gpu) {
  // With a batch axis, as a prompt's GEMM has them, so that the two share one copy.
  const Array values = with_aligned_rows(rows.reshaped({1, rows.shape()[0], rows.shape()[1]}), type, gpu);
  using Weights = device::PlainWeights<std::byte>;
  Fields<Weights> weights(fmt::format("PlainWeights<{}>", device_name(type)));
  weights.set(&Weights::values, values);
  weights.set(&Weights::stride, values.layout.strides[1]);
  return {.argument = weights, .rows = values, .type = type, .bits = bits_of(type)};
}

StreamedWeights packed_weights(const ExpandCodes& expand, const Array& codes, const Array& scales, const Array& zeros,
                               Launcher& gpu) {
  using Weights = device::PackedWeights<std::byte, 0, 0, std::byte>;  // Its parameters do not change its layout.
  Fields<Weights> weights(fmt::format("PackedWeights<{}, {}, {}, {}>", device_name(scales.type), expand.bits,
                                      expand.block_size, device_name(zeros.type)));
  bool constant = true;
  const auto set = [&](auto rows_field, auto stride_field, const Array& array) {
    if (!array) return array;
    Array rows = with_aligned_rows(gpu.dense(array), array.type, gpu);
    weights.set(rows_field, rows);
    weights.set(stride_field, rows.layout.strides[0]);
    constant &= gpu.is_constant(rows);
    return rows;
  };
  const Array aligned_codes = set(&Weights::codes, &Weights::code_stride, codes);
  set(&Weights::scales, &Weights::scale_stride, scales);
  set(&Weights::zero_points, &Weights::zero_stride, zeros);

  const auto strip = [&](int64_t entry_bits) {
    return device::strip_bytes(static_cast<int>(expand.bits), static_cast<int>(expand.block_size),
                               static_cast<int>(entry_bits));
  };
  const int64_t zero_bits = !zeros ? 0 : zeros.type == DType::u8 ? expand.bits : bits_of(zeros.type);
  return {.argument = weights,
          .rows = aligned_codes,
          .type = scales.type,
          .bits = expand.bits,
          .strip_bytes = strip(bits_of(scales.type)) + strip(zero_bits),
          .constant = constant};
}

Verdict skinny_suits(Size n, Size k, const Target& target) {
  if (target.arch == 0) return no("it needs tensor cores");
  if (k % 8 != 0) return no("K is not a multiple of 8");
  return n > 1 && n <= kLargestSize && k <= kLargestSize ? yes() : no("N is 1, or a size is too large");
}

Verdict skinny_suits(const ExpandCodes& expand, DType type) {
  return bits_of(type) < expand.bits * expand.block_size ? yes() : no("the scales are as large as the codes");
}

void launch_skinny_gemm(const SkinnyGemm& gemm, Launcher& gpu) {
  const Ints order = iota(gpu.outputs()[0].rank());
  const Array y = gpu.stored_output(0, order);
  const StreamedWeights& weights = gemm.weights.front();
  const Array x = as_rows(gemm.x, weights.type, gpu);
  const Size m = x.shape()[0];
  const Size k = x.shape()[1];
  const int64_t rows = m == 1 ? 1 : m <= 8 ? 8 : 16;
  const Store store = make_store(gemm.epilogue, y, order, rows == 1 ? 1 : 4);

  const Target& target = gpu.target();
  const Size tiles = ceil_div(store.columns * std::ssize(gemm.weights), kTileRows);
  const Size steps = ceil_div(k * weights.bits, 8L * kStepBytes);
  const BlockShape block(weights, rows, tiles, steps, target);
  const int64_t warps = block.warps;
  const int64_t clusters = block.clusters(target);
  const WarpSplit split = gpu.choose(
      fmt::format("skinny {} bits={} rows={} tiles={{}} steps={{}}", weights.type, weights.bits, rows),
      {tiles, ceil_div(steps, block.split_k)},
      [warps, clusters](const Ints& sizes) { return rank_warp_splits(warps, sizes[0], sizes[1], clusters); });
  const Size groups = ceil_div(tiles, warps / split.k_warps);

  using device::SkinnySizes;
  Fields<SkinnySizes> sizes;
  sizes.set(&SkinnySizes::x_stride, x.layout.strides[0]);
  sizes.set(&SkinnySizes::m, m);
  sizes.set(&SkinnySizes::n, store.columns);
  sizes.set(&SkinnySizes::k, k);
  sizes.set(&SkinnySizes::k_warps, split.k_warps);
  sizes.set(&SkinnySizes::groups, groups);
  sizes.set(&SkinnySizes::panel_steps, block.panel_steps);
  sizes.set(&SkinnySizes::weights_are_constant, std::ranges::all_of(gemm.weights, &StreamedWeights::constant) ? 1 : 0);
  const Grid grid{.blocks = {ceil_div(groups, ceil_div(groups, clusters)) * block.split_k, ceil_div(m, rows), 1},
                  .threads = static_cast<int>(32 * warps),
                  .shared_bytes = block.shared_bytes,
                  .cluster = {block.split_k, 1, 1},
                  .blocks_per_multiprocessor = block.per_multiprocessor,
                  .waits_itself = true};
  const std::string name =
      fmt::format("skinny_gemm<{}, {}, {}, {}, {}>", rows, warps, block.stages, block.split_k, gemm.weights.size() > 1);
  gpu.run(grid, {"matrix/skinny_gemm.cuh", name, store.definitions}, x, gemm.norm, weights.argument,
          gemm.weights.back().argument, sizes, store.argument);
  gpu.count_multiply_adds(y.size() * std::ssize(gemm.weights), k);
}

}  // namespace ortx::cuda
