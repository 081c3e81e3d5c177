// Depthwise Conv on sm_90, for the usual windows: small, undilated, and with one stride.
#include <algorithm>

#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/tiled_depthwise_sizes.cuh"
#include "registry/ops/onnx/conv.h"

namespace ortx::cuda {
namespace {

constexpr int64_t kMostTaps = 49;  // A thread keeps their weights in registers.

struct DepthwiseTile {
  int rows;  // Of a thread's patch.
  int run;
  int down;  // Patches in a block's tile.
  int across;
  int channels;  // Of a block.
  int lanes;     // Channels to a thread.
  int resident;  // Blocks to a multiprocessor, as far as registers go.

  std::string name() const { return fmt::format("{}x{}x{}", rows, run, lanes); }
};

// What does not change with the size of the image.
struct Filter {
  int64_t taps;
  int64_t stride;
  int64_t channels;
};

// Small patches spread a small problem over the GPU. Large ones widen fewer inputs for each multiply-add.
std::vector<DepthwiseTile> rank_tiles(const Filter& filter, int64_t outputs, int64_t height, const Target& target) {
  DepthwiseTile small{.rows = 1, .run = 2, .down = 4, .across = 4, .channels = 32, .lanes = 2, .resident = 2};
  DepthwiseTile large{.rows = 2, .run = 2, .down = 4, .across = 4, .channels = 32, .lanes = 4, .resident = 4};
  int64_t outputs_to_fill = 3000;  // For each multiprocessor.
  if (filter.taps > 9) {
    const int lanes = filter.taps > 25 ? 1 : 2;
    if (lanes == 1) small = {.rows = 1, .run = 7, .down = 7, .across = 1, .channels = 32, .lanes = 1, .resident = 2};
    large = {.rows = 2, .run = 7, .down = 7, .across = 1, .channels = 32, .lanes = lanes, .resident = 2 * lanes};
    if (filter.stride > 1) return {small};
    outputs_to_fill = 8000;
  }
  if (filter.channels <= 16)
    for (DepthwiseTile* tile : {&small, &large}) tile->channels = 16, tile->across *= 2;

  const bool fills = outputs >= outputs_to_fill * target.multiprocessors && height + 1 >= large.rows * large.down;
  return fills ? std::vector{large, small} : std::vector{small, large};
}

struct TiledDepthwiseConv {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};
  static constexpr int kPriority = 5;

  static Verdict suits(const Conv& op, const Problem& problem) {
    const Shape& x = problem.inputs().shape(0);
    const Shape& weights = problem.inputs().shape(1);
    if (op.group == 1 || weights[0] != op.group || weights[1] != 1) return no("it is not depthwise");
    if (problem.target().arch != 90) return no("it needs sm_90");
    if (x.size() != 4 || x[1] % 8 != 0) return no("it is not an image of a multiple of 8 channels");
    const Window window = op.resolve(x, weights);
    if (window.taps() > kMostTaps || std::ranges::max(window.kernel) > 11 || window.dilations != Ints{1, 1} ||
        window.strides[0] != window.strides[1] || window.strides[0] > 2)
      return no("its windows are large, dilated or far apart");
    if (problem.inputs()[0].size() == 0 || larger(problem.inputs()[0].size(), problem.outputs()[0].size()) > (1 << 30))
      return no("its size does not suit 32-bit indices");
    return yes();
  }

  static void launch(const Conv& op, Launcher& gpu) {
    const Ints order = channels_last_order(4);
    const Array& stored = gpu.stored_input(0);
    const Array x = with_aligned_rows(stored.permuted(order), stored.type, gpu);
    const Array weights = gpu.convert(gpu.stored_input(1), DType::f32, {1, 2, 3, 0});
    const Array y = gpu.stored_output(0, order);
    const Window window = op.resolve(stored.shape(), weights.shape());
    const Filter filter{.taps = window.taps(), .stride = window.strides[0], .channels = op.group};
    const DepthwiseTile tile = gpu.choose(
        fmt::format("tiled depthwise {} {{}}x{}x{{}}x{{}} kernel={} stride={}", x.type, op.group,
                    describe(window.kernel), filter.stride),
        {x.shape()[0], window.output[0], window.output[1]}, [filter, target = gpu.target()](const Ints& sizes) {
          return rank_tiles(filter, element_count(sizes) * filter.channels, sizes[1], target);
        });
    const Store store = make_store(conv_epilogue(gpu), y, order, tile.lanes);

    const Size down = ceil_div(window.output[0], tile.rows * tile.down);
    const Size across = ceil_div(window.output[1], tile.run * tile.across);
    const Size count = x.shape()[0] * down * across;
    using device::DepthwiseTiles;
    Fields<DepthwiseTiles> tiles;
    tiles.set(&DepthwiseTiles::channels, filter.channels);
    tiles.set(&DepthwiseTiles::output_height, window.output[0]);
    tiles.set(&DepthwiseTiles::output_width, window.output[1]);
    tiles.set(&DepthwiseTiles::pad_top, window.pads_begin[0]);
    tiles.set(&DepthwiseTiles::pad_left, window.pads_begin[1]);
    tiles.set(&DepthwiseTiles::count, count);
    tiles.set(&DepthwiseTiles::across, across);
    tiles.set(&DepthwiseTiles::down, down);

    // As few blocks as can do the work in the fewest rounds.
    const Ints box{1, (tile.rows * tile.down - 1) * filter.stride + window.kernel[0],
                   (tile.run * tile.across - 1) * filter.stride + window.kernel[1], tile.channels};
    const int64_t stage_bytes = round_up(element_count(box) * x.element_bytes(), 128);
    const int64_t slices = ceil_div(filter.channels, tile.channels);
    const int64_t resident =
        std::clamp<int64_t>(gpu.target().shared_bytes / (2 * stage_bytes + 1152), 1, tile.resident);
    const Size rounds = ceil_div(count, std::max<int64_t>(resident * gpu.target().multiprocessors / slices, 1));
    const Grid grid{.blocks = {slices, ceil_div(count, rounds), 1},
                    .threads = tile.down * tile.across * tile.channels / store.width,
                    .shared_bytes = 128 + smaller(rounds, 2) * stage_bytes,
                    .blocks_per_multiprocessor = tile.resident,
                    .waits_itself = true};
    const std::string name =
        fmt::format("tiled_depthwise<{}, {}, {}, {}, {}, {}, {}, {}>", fmt::join(window.kernel, ", "), filter.stride,
                    tile.rows, tile.run, tile.down, tile.across, tile.channels, device_name(x.type));
    gpu.run(grid, {"matrix/tiled_depthwise.cuh", name, store.definitions}, TensorMap{x, box}, weights,
            gpu.is_constant(weights), tiles, store.argument);
    gpu.count_multiply_adds(y.size(), filter.taps);
  }
};
ORTX_CUDA_KERNEL(Conv, TiledDepthwiseConv);

}  // namespace
}  // namespace ortx::cuda
