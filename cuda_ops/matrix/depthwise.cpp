// Conv with one filter for each channel, in one or two dimensions. It has too little arithmetic for the tensor cores.
#include <algorithm>

#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/depthwise_sizes.cuh"
#include "cuda_ops/matrix/operands.h"
#include "registry/ops/onnx/conv.h"

namespace ortx::cuda {
namespace {

struct Share {
  int run;    // Pixels to a thread.
  int lanes;  // Channels to a thread.

  std::string name() const { return fmt::format("{}x{}", run, lanes); }
};

// A line is an image of height 1.
Window as_plane(Window window) {
  if (window.rank() == 2) return window;
  for (Shape* sizes : {&window.input, &window.output}) sizes->insert(sizes->begin(), 1);
  for (Ints* sizes : {&window.kernel, &window.strides, &window.dilations}) sizes->insert(sizes->begin(), 1);
  window.pads_begin.insert(window.pads_begin.begin(), 0);
  return window;
}

// The largest share that still gives the GPU enough threads comes first.
std::vector<Share> rank_shares(const Window& window, int64_t outputs, int widest, const Target& target) {
  std::vector<Share> shares;
  for (const Share share :
       {Share{7, 4}, {4, 8}, {4, 4}, {7, 2}, {2, 8}, {2, 4}, {4, 2}, {1, 8}, {1, 4}, {1, 2}, {4, 1}, {1, 1}}) {
    const int64_t span = (share.run - 1) * window.strides[1] + window.kernel[1];
    const bool shares_loads = share.run == 1 || window.dilations[1] == 1;
    if (share.lanes <= widest && (share.lanes > 1 || widest == 1) && shares_loads &&
        (span * share.lanes <= 80 || share.run == 1))
      shares.push_back(share);
  }
  const auto fills = std::ranges::find_if(
      shares, [&](Share share) { return outputs / share.run / share.lanes >= 128L * target.multiprocessors; });
  std::rotate(shares.begin(), std::min(fills, shares.end() - 1), shares.end());
  return shares;
}

Argument sizes_of(const Window& window, int64_t channels, int lanes, Size runs) {
  using device::DepthwiseSizes;
  Fields<DepthwiseSizes> sizes;
  sizes.set(&DepthwiseSizes::height, window.input[0]);
  sizes.set(&DepthwiseSizes::width, window.input[1]);
  sizes.set(&DepthwiseSizes::channels, channels);
  sizes.set(&DepthwiseSizes::output_width, window.output[1]);
  sizes.set(&DepthwiseSizes::row_stride, window.strides[0]);
  sizes.set(&DepthwiseSizes::row_dilation, window.dilations[0]);
  sizes.set(&DepthwiseSizes::pad_top, window.pads_begin[0]);
  sizes.set(&DepthwiseSizes::pad_left, window.pads_begin[1]);
  sizes.set(&DepthwiseSizes::vectors, channels / lanes);
  sizes.set(&DepthwiseSizes::runs, runs);
  sizes.set(&DepthwiseSizes::output_height, window.output[0]);
  return sizes;
}

struct DepthwiseConv {
  static constexpr DTypeSet kTypes = DTypeSet{DType::f16, DType::bf16, DType::f32} | kCodeTypes;
  static constexpr int kPriority = 4;
  static constexpr bool kPortable = true;

  static Verdict suits(const Conv& op, const Problem& problem) {
    const Shape& x = problem.inputs().shape(0);
    const Shape& weights = problem.inputs().shape(1);
    if (op.group == 1 || weights[0] != op.group || weights[1] != 1) return no("it is not depthwise");
    if (x.size() > 4) return no("it has more than two spatial axes");
    const Window window = as_plane(op.resolve(x, weights));
    if (window.extent(1) > 64 || window.strides[1] > 8) return no("its windows are too wide to keep in registers");
    const Size padded = checked_multiply(window.input[0] + window.extent(0) + window.pads_begin[0],
                                         window.input[1] + window.pads_begin[1] + 128);
    if (larger(checked_multiply(padded, x[0] * x[1]), problem.outputs()[0].size()) > INT32_MAX ||
        problem.inputs()[0].size() == 0)
      return no("its size does not suit 32-bit indices");
    return yes();
  }

  static void launch(const Conv& op, Launcher& gpu) {
    const Array& stored = gpu.stored_input(0);
    const Ints order = channels_last_order(stored.rank());
    Ints channel_innermost = iota(stored.rank());
    std::ranges::rotate(channel_innermost, channel_innermost.begin() + 1);
    const Array x = gpu.convert(stored, stored.type, order);
    const Array weights = gpu.convert(gpu.stored_input(1), operand_type(gpu, 1), channel_innermost);
    const Array y = gpu.stored_output(0, order);
    const Window window = as_plane(op.resolve(x.shape(), weights.shape()));

    const int widest = std::min({x.vector_width(1), y.vector_width(1), weights.vector_width(0)});
    const Window kernel{.kernel = window.kernel, .strides = window.strides, .dilations = window.dilations};
    const Share share =
        gpu.choose(fmt::format("depthwise {} {{}}x{{}}x{{}}x{{}} kernel={} strides={} dilations={} lanes={}", x.type,
                               describe(window.kernel), describe(window.strides), describe(window.dilations), widest),
                   {x.shape()[0], op.group, window.output[0], window.output[1]},
                   [kernel, widest, target = gpu.target()](const Ints& outputs) {
                     return rank_shares(kernel, element_count(outputs), widest, target);
                   });

    const Store store = make_store(epilogue_of(op, gpu), y, order, share.lanes);
    const Size runs = ceil_div(window.output[1], share.run);
    const std::string name = fmt::format("depthwise<{}, {}, {}, {}, {}>", window.kernel[0], window.kernel[1],
                                         window.strides[1], window.dilations[1], share.run);
    gpu.for_each(y.size() / window.output[1] / store.width * runs, {"matrix/depthwise.cuh", name, store.definitions}, x,
                 weights, sizes_of(window, op.group, store.width, runs), store.argument);
    gpu.count_multiply_adds(y.size(), window.taps());
  }
};
ORTX_CUDA_KERNEL(Conv, DepthwiseConv);
ORTX_CUDA_KERNEL(QuantizedConv, DepthwiseConv);

}  // namespace
}  // namespace ortx::cuda
