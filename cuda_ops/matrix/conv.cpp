// Conv on the tensor cores, as an implicit GEMM over channels-last pixels.
#include "registry/ops/onnx/conv.h"

#include <algorithm>
#include <bit>

#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/halo_conv.h"
#include "cuda_ops/matrix/joined_groups.h"
#include "cuda_ops/matrix/operands.h"

namespace ortx::cuda {
namespace {

constexpr int64_t kFewChannels = 16;

// [images, spatial..., channels] and [filters, kernel..., channels].
struct ConvOperands {
  Array x;
  Array weights;
  Window window;
};

// Windows that do not overlap and need no padding are just the rows of a matrix.
bool is_plain_gemm(const Window& window, int64_t channels) {
  for (int64_t axis = 0; axis < window.rank(); ++axis)
    if (window.strides[axis] != window.kernel[axis] || window.extent(axis) != window.kernel[axis] ||
        window.pads_begin[axis] != 0 || window.output[axis] * window.kernel[axis] > window.input[axis])
      return false;
  return window.taps() == 1 || channels <= kFewChannels || std::ranges::max(window.strides) > 8;
}

void describe_plain_gemm(const ConvOperands& conv, Gemm& gemm, Launcher& gpu) {
  const Window& window = conv.window;
  const Layout& image = conv.x.layout;
  Layout patches{{image.shape[0]}, {image.strides[0]}, image.offset};
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    patches.shape.push_back(window.output[axis]);
    patches.strides.push_back(image.strides[axis + 1] * window.strides[axis]);
  }
  // K goes in the image's own memory order, which makes the copy contiguous.
  Ints depth_order = iota(window.rank() + 1);
  if (image.strides.back() != 1) std::rotate(depth_order.begin(), depth_order.end() - 1, depth_order.end());
  Ints weight_order{0};
  for (const int64_t axis : depth_order) {
    patches.shape.push_back(conv.weights.shape()[axis + 1]);
    patches.strides.push_back(image.strides[axis + 1]);
    weight_order.push_back(axis + 1);
  }
  const auto as_matrix = [&](Array array, Size rows, DType type) {
    const Shape shape{1, rows, array.size() / rows};
    if (!array.layout.reshaped(shape)) array = gpu.convert(array, type, iota(array.rank()));
    return with_aligned_rows(array.reshaped(shape), type, gpu);
  };
  gemm.a = as_matrix(conv.x.with(patches), gemm.m, operand_type(gpu, 0));
  gemm.b = as_matrix(conv.weights.permuted(weight_order), gemm.n, operand_type(gpu, 1));
}

// A 1x1 convolution whose result leaves the plan, as a segmentation's does, can write it channels-first, and spare it a
// copy: the filters are then the rows, and an image's pixels the columns.
bool launch_channels_first(const ConvOperands& conv, TensorCores kind, Launcher& gpu) {
  constexpr int64_t kFewestPixels = 256;
  const Shape& y = gpu.outputs().shape(0);
  const Size pixels = element_count(conv.window.output);
  if (!gpu.wants_row_major(0) || kCodeTypes.contains(gpu.inputs()[0].type()) || conv.window.taps() > 1 || y[1] == 1 ||
      std::ranges::max(conv.window.strides) > 1 || conv.window.output != conv.window.input || pixels < kFewestPixels ||
      pixels % 2 != 0)
    return false;

  const Shape by_image{y[0], y[1], pixels};
  Expression epilogue = conv_epilogue(gpu);
  for (Array& operand : epilogue.operands) {
    const std::optional<Layout> layout = operand.layout.broadcast(y).reshaped(by_image);
    if (!layout) return false;
    operand.layout = *layout;
  }
  const Shape lines(conv.x.shape().begin(), conv.x.shape().end() - 2);
  launch_gemm({.a = as_batch(conv.weights, {}, 1, y[1], operand_type(gpu, 1), gpu),
               .b = as_batch(conv.x, lines, y[0], pixels, operand_type(gpu, 0), gpu),
               .batch = y[0],
               .m = y[1],
               .n = pixels,
               .output = gpu.stored_output(0, iota(rank_of(y))).reshaped(by_image),
               .order = iota(3),
               .epilogue = epilogue},
              kind, gpu);
  return true;
}

Array pad_pixels(const Array& from, DType type, Size pad, Size width, int64_t channels, Launcher& gpu) {
  Shape shape = from.shape();
  shape[shape.size() - 2] = width;
  shape.back() = channels;
  const Array to = gpu.derived(from, type, Layout::dense(shape));
  gpu.for_each(to.size() / channels, {"matrix/conv.cuh", fmt::format("pad_pixels<{}>", channels)}, strided(from),
               divisor(width), int32(pad), to);
  return to;
}

// With few channels, as in a network's first layer, a tap is too shallow for the tensor cores. So the taps along the
// last axis, which are neighbours in memory, become channels of one wide pixel that overlaps the next.
ConvOperands fold_last_axis(ConvOperands conv, Launcher& gpu) {
  const DType type = operand_type(gpu, 0);
  Window& window = conv.window;
  const int64_t last = window.rank() - 1;
  const int64_t unit = 128 / bits_of(type);
  auto channels = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(conv.x.shape().back())));
  while (channels * window.strides[last] % unit != 0) channels *= 2;
  // TMA is slow on rows that end early, so a tap of zero weights may fill them up.
  window.kernel[last] = round_up(window.kernel[last] * channels, std::max(channels, 2 * unit)) / channels;
  const Size width = round_up((window.output[last] - 1) * window.strides[last] + window.kernel[last], unit);
  conv.x = pad_pixels(conv.x, type, window.pads_begin[last], width, channels, gpu);
  conv.weights = pad_pixels(conv.weights, operand_type(gpu, 1), 0, window.kernel[last], channels, gpu);

  conv.x.layout.strides[last + 1] *= window.strides[last];
  conv.x.layout.shape[last + 1] = window.input[last] = window.output[last];
  conv.x.layout.shape.back() = conv.weights.layout.shape.back() = window.kernel[last] * channels;
  conv.weights.layout.shape[last + 1] = window.kernel[last] = window.strides[last] = 1;
  window.pads_begin[last] = window.pads_end[last] = 0;
  return conv;
}

// A pixel of three 8-bit channels is too small even then, and would be mostly padding. So it takes in the pixels below
// it too, up to 16 bytes, which leaves few taps, and wide ones.
constexpr int64_t kStackedRows = 4;
constexpr int64_t kStackedChannels = 4;

bool can_stack_rows(const ConvOperands& conv) {
  const Window& window = conv.window;
  return conv.x.element_bytes() == 1 && window.rank() == 2 && conv.x.shape().back() <= kStackedChannels &&
         window.dilations == Ints{1, 1} && window.kernel[0] > 1 && kStackedRows % window.strides[0] == 0;
}

ConvOperands stack_rows(const ConvOperands& conv, Launcher& gpu) {
  constexpr int64_t kPixel = kStackedRows * kStackedChannels;
  const auto stack = [&](const Array& from, Size lines, Size width, int64_t stride, const Shape& pads) {
    const Array to = gpu.derived(from, from.type, Layout::dense({from.shape()[0], lines, width, kPixel}));
    gpu.for_each(to.size() / kPixel,
                 {"matrix/conv.cuh", fmt::format("stack_rows<{}, {}>", kStackedRows, kStackedChannels)},
                 strided(from.as_bits()), divisor(lines), divisor(width), int32(stride), int32(pads[0]), int32(pads[1]),
                 to.as_bits());
    return to;
  };
  const Window& window = conv.window;
  const int64_t taps = ceil_div(window.kernel[0], kStackedRows);
  const int64_t dilation = kStackedRows / window.strides[0];
  const Size lines = window.output[0] + (taps - 1) * dilation;
  // As above, zero weights fill a tap up to whole k-tiles.
  const int64_t pixels = round_up(window.kernel[1], window.kernel[1] > 4 ? 8 : window.kernel[1] > 2 ? 4 : 2);
  const Size width = (window.output[1] - 1) * window.strides[1] + pixels;

  Array x = stack(conv.x, lines, width, window.strides[0], window.pads_begin);
  x.layout.strides[2] *= window.strides[1];
  x.layout.shape[2] = window.output[1];
  x.layout.shape[3] = pixels * kPixel;
  const Array weights = stack(conv.weights, taps, pixels, kStackedRows, {0, 0});
  return {x,
          weights.reshaped({weights.shape()[0], taps, 1, pixels * kPixel}),
          {.input = {lines, window.output[1]},
           .kernel = {taps, 1},
           .strides = {1, 1},
           .dilations = {dilation, 1},
           .pads_begin = {0, 0},
           .pads_end = {0, 0},
           .output = window.output}};
}

// How many neighbouring groups run as one, so that small ones fill a tile.
int64_t groups_to_join(const Conv& op, const Problem& problem) {
  const int64_t depth = problem.inputs().shape(1)[1];
  const int64_t widest = needs_float32_accuracy(problem) ? 16 : depth == 1 ? 32 : 64;
  if (depth == 0 || depth >= 32) return 1;
  // TMA wants runs of 32 bytes, unless a run is the whole pixel.
  const int64_t run = bits_of(problem.inputs()[0].type()) == 8 ? 32 : 16;
  const auto suits_tma = [&](int64_t count) { return count * depth % run == 0 || count == op.group; };
  int64_t best = 1;
  for (int64_t count = 2; count * depth <= widest; ++count)
    if (op.group % count == 0 && (suits_tma(count) || !suits_tma(best))) best = count;
  // Twice the arithmetic still takes less time than mma.sync does.
  if (!suits_tma(best) && op.group * depth <= 2 * widest && problem.target().arch == 90 &&
      !needs_float32_accuracy(problem))
    return op.group;
  return best;
}

// The weights of joined groups: each group's lie on the diagonal, among zeros.
Array join_groups(const Array& weights, int64_t groups, int64_t count, DType type, Launcher& gpu) {
  const int64_t depth = weights.shape().back();
  const int64_t filters = weights.shape()[0] / groups;
  Shape shape = weights.shape();
  shape.back() *= count;
  Array joined = gpu.derived(weights, type, Layout::dense(shape));
  gpu.fill(joined, 0);
  shape[0] = filters;
  shape.insert(shape.begin(), {groups / count, count});
  Layout diagonal = Layout::dense(shape);
  diagonal.shape.back() = depth;
  diagonal.strides[1] += depth;
  gpu.copy(weights.reshaped(diagonal.shape), joined.with(diagonal));
  return joined;
}

void describe_implicit_gemm(const ConvOperands& conv, Gemm& gemm, Launcher& gpu) {
  const DType type = operand_type(gpu, 0);
  const int64_t depth = conv.weights.shape().back();
  Shape grouped = conv.x.shape();
  grouped.back() = gemm.batch;
  grouped.push_back(depth);
  gemm.a = with_aligned_rows(conv.x.reshaped(grouped), type, gpu);
  // TMA sees the groups as one run of channels.
  if (gemm.batch > 1 && gemm.a.layout.strides[gemm.a.rank() - 2] != depth && depth * bits_of(type) % 128 == 0)
    gemm.a = gpu.dense(gemm.a);
  const Shape by_filter{conv.weights.shape()[0], conv.window.taps(), depth};
  const Array weights = conv.weights.layout.reshaped(by_filter) ? conv.weights : gpu.dense(conv.weights);
  gemm.b = with_aligned_rows(weights.reshaped(by_filter).permuted({1, 0, 2}), operand_type(gpu, 1), gpu);
  gemm.window = conv.window;
}

// With `ReusesTiles`, launch_halo_conv has the first refusal.
template <TensorCores Kind, bool ReusesTiles = false>
struct TensorCoreConv {
  static constexpr DTypeSet kTypes = DTypeSet{DType::f16, DType::bf16, DType::f32} | kCodeTypes;
  static constexpr int kPriority = ReusesTiles ? 3 : Kind == TensorCores::warpgroup ? 2 : 1;

  static Verdict suits(const Conv& op, const Problem& problem) {
    const Shape& weights = problem.inputs().shape(1);
    const Window window = op.resolve(problem.inputs().shape(0), weights);
    const int64_t joined = groups_to_join(op, problem);
    if (op.group > 1 && joined * weights[1] * (joined * weights[0] / op.group) < 16)
      return no("its groups would leave the tiles nearly empty");
    if (window.rank() > Gemm::kMostSpatialAxes) return no("it has too many spatial axes");
    Size reach = problem.inputs().shape(0)[0];
    for (int64_t axis = 0; axis < window.rank() && reach < (1 << 30); ++axis)
      reach *= smaller(window.pads_begin[axis] + window.input[axis] + window.pads_end[axis] + window.strides[axis] + 8,
                       1 << 30);
    if (reach >= (1 << 30) || element_count(weights) >= (1 << 30) / joined)
      return no("there are too many pixels for 32-bit indices");
    return tensor_cores_suit(Kind, problem);
  }

  static void launch(const Conv& op, Launcher& gpu) {
    const Shape& x = gpu.inputs().shape(0);
    const Shape& weights = gpu.inputs().shape(1);
    const Ints order = channels_last_order(rank_of(x));
    const DType type = operand_type(gpu);
    ConvOperands conv{gpu.stored_input(0).permuted(order), gpu.stored_input(1).permuted(order), op.resolve(x, weights)};
    if (op.group == 1 && launch_channels_first(conv, Kind, gpu)) return;
    const int64_t groups = op.group / groups_to_join(op, gpu);
    if (groups != op.group)
      conv.weights = join_groups(conv.weights, op.group, op.group / groups, operand_type(gpu, 1), gpu);
    Gemm gemm{.batch = groups,
              .m = x[0] * element_count(conv.window.output),
              .n = weights[0] / groups,
              .output = gpu.stored_output(0, order),
              .order = order,
              .epilogue = epilogue_of(op, gpu),
              .terms = element_count(weights, 1, rank_of(weights))};
    if (groups == 1 && is_plain_gemm(conv.window, x[1])) {
      describe_plain_gemm(conv, gemm, gpu);
    } else {
      const bool in_place =
          x[1] == kFewChannels && bits_of(type) > 8 && conv.x.type == type && conv.x.layout.is_dense();
      if (groups == 1 && can_stack_rows(conv))
        conv = stack_rows(conv, gpu);
      else if (groups == 1 && x[1] <= kFewChannels && !in_place && conv.window.kernel.back() > 1 &&
               conv.window.dilations.back() == 1)
        conv = fold_last_axis(conv, gpu);
      describe_implicit_gemm(conv, gemm, gpu);
    }
    const bool mixes_groups = groups != op.group && is_float(gpu.inputs()[0].type());
    const Array saw_nan = mixes_groups ? watch_for_nan(gemm.epilogue, gpu) : Array{};
    if (ReusesTiles && launch_halo_conv(gemm, gpu))
      gpu.count_multiply_adds(gemm.output.size(), *gemm.terms);
    else
      launch_gemm(gemm, Kind, gpu);
    if (mixes_groups) separate_groups(op, op.group / groups, saw_nan, gemm.output, gpu);
  }
};

using HaloConv = TensorCoreConv<TensorCores::warpgroup, true>;
using WarpgroupConv = TensorCoreConv<TensorCores::warpgroup>;
using WarpConv = TensorCoreConv<TensorCores::warp>;
ORTX_CUDA_KERNEL(Conv, HaloConv);
ORTX_CUDA_KERNEL(Conv, WarpgroupConv);
ORTX_CUDA_KERNEL(Conv, WarpConv);
ORTX_CUDA_KERNEL(QuantizedConv, HaloConv);
ORTX_CUDA_KERNEL(QuantizedConv, WarpgroupConv);
ORTX_CUDA_KERNEL(QuantizedConv, WarpConv);

}  // namespace
}  // namespace ortx::cuda
