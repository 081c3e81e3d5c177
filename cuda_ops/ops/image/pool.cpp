#include "registry/ops/onnx/pool.h"

#include <algorithm>
#include <numeric>

#include "cuda_ops/ops/helpers/rows.h"
#include "cuda_ops/ops/reduce/reduce.h"

namespace ortx::cuda {
namespace {

// The operands as pool.cuh wants them: x and y as [pixels, channels].
struct PoolOperands {
  Array x;
  Array y;
  Array indices;
  Size channels;
  int64_t width;

  explicit PoolOperands(Launcher& gpu) {
    const Array stored = gpu.stored_input(0);
    const bool channels_last = stored.layout.strides[1] == 1 && stored.shape()[1] > 1;
    const Ints order = channels_last ? channels_last_order(stored.rank()) : iota(stored.rank());
    channels = channels_last ? stored.shape()[1] : Size(1);
    if (extent_in_bytes(stored.layout, stored.type) <= INT32_MAX) x = as_spaced_rows(stored, order, channels);
    if (!x) x = as_spaced_rows(gpu.convert(stored, stored.type, order), order, channels);
    if (gpu.outputs().has(0)) y = output_in_spaced_rows(order, channels, gpu);
    indices = gpu.stored_output(1, order);
    width = indices ? 1 : common_divisor(channels, 16 / x.element_bytes());
  }
  Size vectors() const { return (y ? y : indices).size() / width; }
};

Argument window_argument(const Pool& op, const Window& window, const PoolOperands& on) {
  Shape counted_begin(window.rank());
  Shape counted_end = window.input;
  for (int64_t axis = 0; axis < window.rank() && op.count_include_pad; ++axis) {
    counted_begin[axis] -= window.pads_begin[axis];
    counted_end[axis] += window.pads_end[axis];
  }
  Argument argument;
  argument.type = fmt::format("PoolWindow<{}>", window.rank());
  for (const Shape& values : Shapes{window.input, window.output, window.kernel, window.strides, window.dilations,
                                    window.pads_begin, counted_begin, counted_end, op.index_layout(window).strides})
    argument.append(dims(values));
  argument.append(on.channels);
  for (const Array* pixels : {&on.x, &on.y}) argument.append(*pixels ? pixels->layout.strides[0] : Size(0));
  argument.append(op.p);
  return argument;
}

std::string_view device_pooling(const Pool& op) {
  return op.pooling == Pooling::max       ? "Pooling::max"
         : op.pooling == Pooling::average ? "Pooling::average"
                                          : "Pooling::lp";
}

struct GeneralPool {
  static constexpr DTypeSet kTypes = kFloatTypes | DTypeSet{DType::i8, DType::u8};

  static void launch(const Pool& op, Launcher& gpu) {
    const PoolOperands on(gpu);
    gpu.for_each(on.vectors(), {"ops/image/pool.cuh", fmt::format("pool<{}, {}>", device_pooling(op), on.width)}, on.x,
                 on.y, on.indices, window_argument(op, op.window.resolve(gpu.inputs().shape(0)), on));
  }
};

struct UnrolledPool {
  static constexpr DTypeSet kTypes = GeneralPool::kTypes;
  static constexpr bool kPortable = true;
  static constexpr int64_t kMostTaps = 25;

  static Verdict suits(const Pool& op, const Problem& problem) {
    const Window window = op.window.resolve(problem.inputs().shape(0));
    if (problem.outputs().has(1)) return no("it gives no indices");
    if (problem.inputs()[0].size() == 0) return no("the input is empty");
    if (window.rank() > 2 || window.taps() > kMostTaps) return no("the window is too large to unroll");
    Shape sizes{problem.inputs()[0].size(), problem.outputs()[0].size()};
    for (const Shape& values :
         Shapes{window.input, window.pads_begin, window.pads_end, window.strides, window.dilations})
      sizes.insert(sizes.end(), values.begin(), values.end());
    return std::ranges::all_of(sizes, [](Size size) { return size < (1 << 29); }) ? yes()
                                                                                  : no("its indices have 32 bits");
  }

  static void launch(const Pool& op, Launcher& gpu) {
    const PoolOperands on(gpu);
    Window window = op.window.resolve(gpu.inputs().shape(0));
    if (window.rank() == 1) {
      for (Ints* values : {&window.kernel, &window.strides, &window.dilations}) values->insert(values->begin(), 1);
      for (Shape* values : {&window.input, &window.output}) values->insert(values->begin(), 1);
      for (Shape* values : {&window.pads_begin, &window.pads_end}) values->insert(values->begin(), 0);
    }
    const std::string name =
        fmt::format("pool_unrolled<{}, {}, {}>", device_pooling(op), on.width, fmt::join(window.kernel, ", "));
    gpu.for_each(on.vectors(), {"ops/image/pool.cuh", name}, on.x, on.y, window_argument(op, window, on),
                 divisor(on.channels), divisor(window.output[1]), divisor(window.output[0]));
  }
};

// A window that is the whole image is a global pool.
struct WholeImagePool {
  static constexpr DTypeSet kTypes = GeneralPool::kTypes;
  static constexpr int kPriority = 1;

  static Verdict suits(const Pool& op, const Problem& problem) {
    const Window window = op.window.resolve(problem.inputs().shape(0));
    const Ints zeros(window.rank());
    if (problem.outputs().has(1)) return no("it gives no indices");
    if (window.kernel != window.input || window.pads_begin != zeros || window.pads_end != zeros ||
        window.dilations != Ints(window.rank(), 1))
      return no("the window is not the whole image");
    return needs_gpu(problem);
  }

  static void launch(const Pool& op, Launcher& gpu) {
    const Array x = gpu.stored_input(0);
    const Reduction reduction = op.pooling == Pooling::max       ? Reduction::max
                                : op.pooling == Pooling::average ? Reduction::mean
                                                                 : Reduction::lp;
    reduce(gpu, x, axes_from(2, x.rank()), reducer_for({.reduction = reduction, .p = op.p}, x),
           output_in_spaced_rows(x.layout.order(), gpu.outputs()[0].size(), gpu), Passes::cooperative);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Pool, GeneralPool);
ORTX_CUDA_KERNEL(Pool, UnrolledPool);
ORTX_CUDA_KERNEL(Pool, WholeImagePool);

}  // namespace ortx::cuda
