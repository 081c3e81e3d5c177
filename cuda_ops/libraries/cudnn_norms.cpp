// The norms through cuDNN.
#include "cuda_ops/libraries/cudnn_graph.h"
#include "cuda_ops/libraries/cudnn_ops.h"
#include "registry/ops/onnx/norm.h"

namespace ortx::cuda {
namespace {

// As [batch, channels, positions, 1].
Layout as_planes(const Array& x, const Ints& order) {
  const Shape shape{x.shape()[0], x.shape()[1], element_count(x.shape(), 2, x.rank()), 1};
  return Layout::dense(shape, order == iota(x.rank()) ? iota(4) : channels_last_order(4));
}

Array filled(Launcher& gpu, DType type, int64_t size, double value) {
  return gpu.constant(Tensor::of(type, {size}, Doubles(size, value)));
}

// cuDNN loses float32's digits when a row's mean is large beside its spread. Moving a row changes nothing else.
Array moved_to_zero(const Array& x, int64_t rows, Launcher& gpu) {
  if (x.type != DType::f32) return x;
  const Array matrix = x.reshaped({rows, x.size() / rows});
  Array moved = gpu.scratch(x.type, x.shape());
  launch_expression({{matrix, matrix.sliced(1, 0, 1)}, "", "x0 - x1"}, moved.reshaped(matrix.shape()), gpu);
  return moved;
}

struct CudnnBatchNormalization : CudnnFunction {
  static Verdict suits(const BatchNormalization& op, const Problem& problem) {
    const Shape& x = problem.inputs().shape(0);
    if (op.training || !op.spatial || op.epsilon < 0)
      return no("it is used for inference with one mean for each channel");
    if (x.size() < 2 || x[0] > kLongestGridAxis)
      return no("it needs channels, and a batch of up to {}", kLongestGridAxis);
    return sizes_suit_libraries(problem);
  }

  static void launch(const BatchNormalization& op, Launcher& gpu) {
    const CudnnApi& api = cudnn_api();
    const Ints order = image_order(gpu.stored_input(0));
    const Array x = operand(gpu, order);
    std::vector<Array> arrays{x, like(x, order, gpu)};
    for (size_t i = 1; i <= 4; ++i) arrays.push_back(gpu.convert(gpu.stored_input(i), DType::f32, {0}));
    const auto both = describe_tensor(x.type, as_planes(x, order));
    const auto parameters = describe_tensor(DType::f32, Layout::dense({1, x.shape()[1], 1, 1}));
    call(gpu, "cudnn_batch_normalization", arrays, [=, &api, epsilon = op.epsilon](cudnnHandle_t cudnn, auto at) {
      return api.cudnnBatchNormalizationForwardInference(cudnn, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, both.get(),
                                                         at[0], both.get(), at[1], parameters.get(), at[2], at[3],
                                                         at[4], at[5], epsilon);
    });
    finish_output(gpu, arrays[1]);
  }
};
ORTX_CUDA_KERNEL(BatchNormalization, CudnnBatchNormalization);

// Each sample's group is one channel of a batch normalisation in training mode.
struct CudnnGroupNormalize : CudnnFunction {
  static Verdict suits(const GroupNormalize& op, const Problem& problem) {
    const Tensor& x = problem.inputs()[0];
    const int64_t rows = x.shape()[0] * op.group_count(x.shape());
    if (op.epsilon < 0 || rows > kLongestGridAxis || x.size() < 2 * rows)
      return no("it takes up to {} groups of 2 elements or more", kLongestGridAxis);
    return sizes_suit_libraries(problem);
  }

  static void launch(const GroupNormalize& op, Launcher& gpu) {
    const CudnnApi& api = cudnn_api();
    const Array x = operand(gpu, iota(gpu.stored_input(0).rank()));
    const Array y = like(x, iota(x.rank()), gpu);
    const int64_t rows = x.shape()[0] * op.group_count(x.shape());
    const auto both = describe_tensor(x.type, Layout::dense({1, rows, x.size() / rows, 1}));
    const auto parameters = describe_tensor(DType::f32, Layout::dense({1, rows, 1, 1}));
    call(gpu, "cudnn_group_normalization",
         {moved_to_zero(x, rows, gpu), y, filled(gpu, DType::f32, rows, 1), filled(gpu, DType::f32, rows, 0)},
         [=, &api, epsilon = op.epsilon](cudnnHandle_t cudnn, auto at) {
           return api.cudnnBatchNormalizationForwardTraining(cudnn, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, both.get(),
                                                             at[0], both.get(), at[1], parameters.get(), at[2], at[3],
                                                             1, nullptr, nullptr, epsilon, nullptr, nullptr);
         });
    const int64_t count = gpu.inputs()[1].size();
    const Shape grouped{x.shape()[0], count, x.size() / x.shape()[0] / count};
    const Expression affine{
        {y.reshaped(grouped), gpu.stored_input(1).reshaped({count, 1}), gpu.stored_input(2).reshaped({count, 1})},
        "",
        "widen(x0) * widen(x1) + widen(x2)"};
    launch_expression(affine, gpu.stored_output(0, iota(x.rank())).reshaped(grouped), gpu);
  }
};
ORTX_CUDA_KERNEL(GroupNormalize, CudnnGroupNormalize);

struct CudnnLocalResponseNorm : CudnnFunction {
  static Verdict suits(const LocalResponseNorm& op, const Problem& problem) {
    if (op.size > 16 || op.bias < 1e-5 || op.beta < 0.01) return no("its parameters are outside cuDNN's range");
    return sizes_suit_libraries(problem);
  }

  static void launch(const LocalResponseNorm& op, Launcher& gpu) {
    const CudnnApi& api = cudnn_api();
    const Ints order = iota(gpu.stored_input(0).rank());
    const Array x = operand(gpu, order);
    const Array y = like(x, order, gpu);
    const auto norm = create_cudnn_object(api.cudnnCreateLRNDescriptor, api.cudnnDestroyLRNDescriptor);
    check_cudnn(api.cudnnSetLRNDescriptor(norm.get(), op.size, op.alpha, op.beta, op.bias), "describing a norm");
    const auto both = describe_tensor(x.type, as_planes(x, order));
    call(gpu, "cudnn_lrn", {x, y}, [=, &api](cudnnHandle_t cudnn, auto at) {
      return api.cudnnLRNCrossChannelForward(cudnn, norm.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne, both.get(), at[0],
                                             &kZero, both.get(), at[1]);
    });
    finish_output(gpu, y);
  }
};
ORTX_CUDA_KERNEL(LocalResponseNorm, CudnnLocalResponseNorm);

struct CudnnNormalize {
  static constexpr std::string_view kLibrary = kCudnn;
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static Verdict suits(const Normalize& op, const Problem& problem) {
    const Tensor& x = problem.inputs()[0];
    const int64_t row_rank = x.rank() - normalize_axis(op.axis, x.rank());
    for (const size_t i : {1, 2}) {
      if (!problem.inputs().has(i)) continue;
      const Tensor& parameter = problem.inputs()[i];
      if (parameter.type() != x.type() ||
          element_count(parameter.shape(), 0, std::max<int64_t>(parameter.rank() - row_rank, 0)) != 1)
        return no("the scale and the bias must be one row of the input's type");
    }
    return sizes_suit_libraries(problem);
  }

  static void launch(const Normalize& op, Launcher& gpu) {
    const Handle cudnn = gpu.libraries().cudnn();
    const Array x = gpu.dense(gpu.stored_input(0));
    const Array y = gpu.scratch(x.type, x.shape());
    const int64_t axis = normalize_axis(op.axis, x.rank());
    const Rows rows = rows_from(x.shape(), axis);
    Shape row = x.shape();
    std::fill_n(row.begin(), axis, 1);
    const auto parameter = [&](size_t i, double neutral) {
      const Array& stored = gpu.stored_input(i);
      return stored ? gpu.convert(stored.broadcast(row), x.type, iota(x.rank()))
                    : filled(gpu, x.type, rows.length, neutral);
    };
    const std::string key = fmt::format("{} {} {} {} {}", op.name(), x.type, rows.outer, rows.length, op.epsilon);
    const LibraryPlan plan = gpu.libraries().plan_for(key, [&] {
      return plan_normalization(cudnn, x.reshaped({rows.outer, rows.length}), op.centres,
                                static_cast<float>(op.epsilon));
    });
    call_plan(gpu, kCudnn, "cudnn_normalization", plan,
              {op.centres ? moved_to_zero(x, rows.outer, gpu) : x, parameter(1, 1), parameter(2, 0), y});
    finish_output(gpu, y);
  }
};
ORTX_CUDA_KERNEL(Normalize, CudnnNormalize);

}  // namespace
}  // namespace ortx::cuda
