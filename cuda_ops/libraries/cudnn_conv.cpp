// Conv and ConvTranspose through cuDNN.
#include "cuda_ops/kernel.h"
#include "cuda_ops/libraries/calls.h"
#include "cuda_ops/libraries/cudnn_graph.h"
#include "cuda_ops/matrix/operands.h"
#include "registry/ops/onnx/conv.h"

namespace ortx::cuda {
namespace {

// The window of the forward convolution: for ConvTranspose, that which leads from its output back to its input.
Window forward_window(const Conv& op, const Inputs& inputs) { return op.resolve(inputs.shape(0), inputs.shape(1)); }

Window forward_window(const ConvTranspose& op, const Inputs& inputs) {
  Window window = op.resolve(inputs);
  std::swap(window.input, window.output);
  return window;
}

// Pads that give the window's output size, and are even wherever they can be, since more engines take those.
std::optional<Ints> end_pads(const Window& window) {
  Ints pads;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t least =
        window.position(axis, window.output[axis] - 1, window.kernel[axis] - 1) + 1 - window.input[axis];
    const int64_t most = least + window.strides[axis] - 1;
    if (most < 0 || window.pads_begin[axis] < 0) return std::nullopt;
    pads.push_back(std::clamp<int64_t>(window.pads_begin[axis], least, most));
  }
  return pads;
}

template <class Op>
struct CudnnConvolve {
  static constexpr std::string_view kLibrary = kCudnn;
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};
  static constexpr bool kTransposed = std::same_as<Op, ConvTranspose>;

  static Verdict suits(const Op& op, const Problem& problem) {
    const Window window = forward_window(op, problem.inputs());
    if (window.rank() > 3) return no("it takes up to 3 spatial axes");
    if (!end_pads(window)) return no("the output reaches beyond the last window");
    return sizes_suit_libraries(problem);
  }

  static void launch(const Op& op, Launcher& gpu) {
    const Handle cudnn = gpu.libraries().cudnn();
    const Window window = forward_window(op, gpu.inputs());
    const DType type = operand_type(gpu);
    const Array& stored = gpu.stored_input(0);
    // Its tensor-core kernels are all channels-last.
    const Ints order =
        is_half(type) && !gpu.wants_row_major(0) ? channels_last_order(stored.rank()) : image_order(stored);
    const Array result = gpu.scratch(type, Layout::dense(gpu.outputs().shape(0), order));
    std::vector<Array> arrays{gpu.convert(stored, type, order), gpu.convert(gpu.stored_input(1), type, order), result};
    for (Array& array : arrays) array = with_two_spatial_axes(array, order);
    if (kTransposed) std::swap(arrays[0], arrays[2]);
    const CudnnConvolution problem{arrays[0],
                                   arrays[1],
                                   arrays[2],
                                   with_two_spatial_axes(window.strides, 1),
                                   with_two_spatial_axes(window.dilations, 1),
                                   with_two_spatial_axes(window.pads_begin, 0),
                                   with_two_spatial_axes(*end_pads(window), 0),
                                   needs_float32_accuracy(gpu),
                                   kTransposed};
    const std::string_view name = kTransposed ? "cudnn_convolution_backward_data" : "cudnn_convolution";
    const std::string key =
        fmt::format("{} {} {} {}", name, type, problem.exact,
                    Shapes{order, problem.x.shape(), problem.weights.shape(), problem.y.shape(), problem.strides,
                           problem.dilations, problem.pads_begin, problem.pads_end});
    call_plan(gpu, kCudnn, name, gpu.libraries().plan_for(key, [&] { return plan_convolution(cudnn, problem); }),
              arrays);
    gpu.count_multiply_adds(problem.y.size(), window.taps() * problem.weights.shape()[1]);
    finish_output(gpu, result, conv_epilogue(gpu));
  }
};

using CudnnConv = CudnnConvolve<Conv>;
using CudnnConvTranspose = CudnnConvolve<ConvTranspose>;
ORTX_CUDA_KERNEL(Conv, CudnnConv);
ORTX_CUDA_KERNEL(ConvTranspose, CudnnConvTranspose);

}  // namespace
}  // namespace ortx::cuda
