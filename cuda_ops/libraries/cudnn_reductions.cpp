// The pools, Softmax and the reductions through cuDNN.
#include <algorithm>

#include "cuda_ops/libraries/cudnn_ops.h"
#include "cuda_ops/ops/reduce/reduce.h"
#include "registry/ops/onnx/pool.h"
#include "registry/ops/onnx/softmax.h"

namespace ortx::cuda {
namespace {

// cuDNN's maxima start from float32's lowest number, not from -inf. Among halves that cannot win, and doubled it is
// -inf.
Array halved(const Array& x, const Ints& order, Launcher& gpu) {
  Array halves = gpu.scratch(DType::f32, Layout::dense(x.shape(), order));
  launch_expression({{x}, "", "0.5F * widen(x0)"}, halves, gpu);
  return halves;
}

Expression doubled() { return {{}, "const float whole = 2 * sum;", "whole"}; }

struct CudnnPool : CudnnFunction {
  static Verdict suits(const Pool& op, const Problem& problem) {
    const Window window = op.window.resolve(problem.inputs().shape(0));
    if (op.pooling == Pooling::lp || window.rank() > 3) return no("it takes maxima and averages over up to 3 axes");
    for (int64_t axis = 0; axis < window.rank(); ++axis) {
      const int64_t pad = window.pads_begin[axis];
      const int64_t room = window.input[axis] + 2 * pad - window.kernel[axis];
      if (window.dilations[axis] != 1 || pad != window.pads_end[axis] || pad >= window.kernel[axis] || room < 0 ||
          window.output[axis] != room / window.strides[axis] + 1 || window.strides[axis] > INT32_MAX)
        return no("its windows are undilated, evenly padded and whole");
    }
    return sizes_suit_libraries(problem);
  }

  static void launch(const Pool& op, Launcher& gpu) {
    const CudnnApi& api = cudnn_api();
    const Ints order = image_order(gpu.stored_input(0));
    const Array x = op.pooling == Pooling::max ? halved(gpu.stored_input(0), order, gpu) : operand(gpu, order);
    const Array y = gpu.scratch(x.type, Layout::dense(gpu.outputs().shape(0), order));
    const Window window = op.window.resolve(x.shape());
    const std::vector<int> kernel = narrow(with_two_spatial_axes(window.kernel, 1));
    const auto pooling = create_cudnn_object(api.cudnnCreatePoolingDescriptor, api.cudnnDestroyPoolingDescriptor);
    const cudnnPoolingMode_t mode = op.pooling == Pooling::max ? CUDNN_POOLING_MAX
                                    : op.count_include_pad     ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                                               : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
    check_cudnn(
        api.cudnnSetPoolingNdDescriptor(pooling.get(), mode, CUDNN_PROPAGATE_NAN, static_cast<int>(kernel.size()),
                                        kernel.data(), narrow(with_two_spatial_axes(window.pads_begin, 0)).data(),
                                        narrow(with_two_spatial_axes(window.strides, 1)).data()),
        "describing a pool");
    const auto from = describe_tensor(x.type, with_two_spatial_axes(x, order).layout);
    const auto to = describe_tensor(y.type, with_two_spatial_axes(y, order).layout);
    call(gpu, "cudnn_pooling", {x, y}, [=, &api](cudnnHandle_t cudnn, auto at) {
      return api.cudnnPoolingForward(cudnn, pooling.get(), &kOne, from.get(), at[0], &kZero, to.get(), at[1]);
    });
    finish_output(gpu, y, op.pooling == Pooling::max ? doubled() : Expression::accumulator());
  }
};
ORTX_CUDA_KERNEL(Pool, CudnnPool);

struct CudnnSoftmax : CudnnFunction {
  static Verdict suits(const Softmax& op, const Problem& problem) {
    return op.logarithm ? no("cuDNN rounds the result of a dominant element to 0") : sizes_suit_libraries(problem);
  }

  static void launch(const Softmax& op, Launcher& gpu) {
    const CudnnApi& api = cudnn_api();
    const Array& stored = gpu.stored_input(0);
    const Ints order = op.flattens ? iota(stored.rank()) : stored.layout.order();
    const Array x = operand(gpu, order);
    const Array y = like(x, order, gpu);
    const Rows rows = op.flattens ? op.rows(x.shape())
                                  : rows_along(permute(x.shape(), order),
                                               inverse_permutation(order)[normalize_axis(op.axis, x.rank())]);
    const auto both = describe_tensor(x.type, Layout::dense({rows.outer, rows.length, rows.inner, 1}));
    call(gpu, "cudnn_softmax", {x, y}, [=, &api](cudnnHandle_t cudnn, auto at) {
      return api.cudnnSoftmaxForward(cudnn, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne, both.get(),
                                     at[0], &kZero, both.get(), at[1]);
    });
    finish_output(gpu, y);
  }
};
ORTX_CUDA_KERNEL(Softmax, CudnnSoftmax);

struct CudnnReduce : CudnnFunction {
  static constexpr size_t kMostAxes = 8;

  static std::optional<cudnnReduceTensorOp_t> operation_of(Reduction reduction) {
    switch (reduction) {
      case Reduction::sum: return CUDNN_REDUCE_TENSOR_ADD;
      case Reduction::product: return CUDNN_REDUCE_TENSOR_MUL;
      case Reduction::min: return CUDNN_REDUCE_TENSOR_MIN;
      case Reduction::max: return CUDNN_REDUCE_TENSOR_MAX;
      case Reduction::mean: return CUDNN_REDUCE_TENSOR_AVG;
      case Reduction::l1: return CUDNN_REDUCE_TENSOR_NORM1;
      case Reduction::l2: return CUDNN_REDUCE_TENSOR_NORM2;
      default: return std::nullopt;
    }
  }

  static Verdict suits(const Reduce& op, const Problem& problem) {
    if (!operation_of(op.reduction)) return no("it has no such reduction");
    if (problem.inputs()[0].size() == problem.outputs()[0].size()) return no("nothing is reduced");
    if (axis_runs(problem.stored_input(0), op.reduced_axes(problem.inputs())).size() > kMostAxes)
      return no("there are too many axes");
    return sizes_suit_libraries(problem);
  }

  static void launch(const Reduce& op, Launcher& gpu) {
    const CudnnApi& api = cudnn_api();
    const Array& stored = gpu.stored_input(0);
    const Ints axes = op.reduced_axes(gpu.inputs());
    const Ints order = stored.layout.order();
    // Its result has the type of its terms, and a sum can outgrow a type that they were lowered to.
    const bool extreme = op.reduction == Reduction::max || op.reduction == Reduction::min;
    const Array x = extreme ? halved(stored, order, gpu) : gpu.convert(stored, gpu.inputs()[0].type(), order);
    const Array y = gpu.scratch(x.type, Layout::dense(reduced_shape(x.shape(), axes, true), order));
    const std::vector<AxisRun> runs = axis_runs(stored, axes);
    Shape terms(runs.size() < 4 ? 4 - runs.size() : 0, 1);
    Shape results = terms;
    for (const AxisRun& run : runs) {
      terms.push_back(run.size);
      results.push_back(run.reduced ? Size(1) : run.size);
    }
    const auto from = describe_tensor(x.type, Layout::dense(terms));
    const auto to = describe_tensor(y.type, Layout::dense(results));
    const auto reduction =
        create_cudnn_object(api.cudnnCreateReduceTensorDescriptor, api.cudnnDestroyReduceTensorDescriptor);
    constexpr std::string_view kDoing = "describing a reduction";
    check_cudnn(
        api.cudnnSetReduceTensorDescriptor(reduction.get(), *operation_of(op.reduction), cudnn_type(DType::f32),
                                           CUDNN_PROPAGATE_NAN, CUDNN_REDUCE_TENSOR_NO_INDICES, CUDNN_32BIT_INDICES),
        kDoing);
    size_t workspace = 0;
    check_cudnn(api.cudnnGetReductionWorkspaceSize(cudnn_handle(gpu.libraries().cudnn()), reduction.get(), from.get(),
                                                   to.get(), &workspace),
                kDoing);
    const auto reduce = [=, &api](cudnnHandle_t cudnn, auto at) {
      return api.cudnnReduceTensor(cudnn, reduction.get(), nullptr, 0, at[2], workspace, &kOne, from.get(), at[0],
                                   &kZero, to.get(), at[1]);
    };
    call(gpu, "cudnn_reduce", {x, y}, reduce, static_cast<int64_t>(workspace));
    finish_output(gpu, y.reshaped(gpu.outputs().shape(0)), extreme ? doubled() : Expression::accumulator());
  }
};
ORTX_CUDA_KERNEL(Reduce, CudnnReduce);

}  // namespace
}  // namespace ortx::cuda
