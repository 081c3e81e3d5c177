// What the kernels over cuDNN's fixed-function interface share. It has no plans, so their `suits` must be cautious.
#pragma once

#include "cuda_ops/kernel.h"
#include "cuda_ops/libraries/calls.h"
#include "cuda_ops/libraries/cudnn.h"

namespace ortx::cuda {

struct CudnnFunction {
  static constexpr std::string_view kLibrary = kCudnn;
  static constexpr DTypeSet kTypes{DType::f16, DType::f32};
  static constexpr float kOne = 1;
  static constexpr float kZero = 0;
  static constexpr int64_t kLongestGridAxis = 65535;

  static std::vector<int> narrow(const Ints& values) { return {values.begin(), values.end()}; }

  // Input 0, dense in `order`, and in a type that these functions take.
  static Array operand(Launcher& gpu, const Ints& order) {
    const Array& stored = gpu.stored_input(0);
    return gpu.convert(stored, kTypes.contains(stored.type) ? stored.type : DType::f32, order);
  }
  static Array like(const Array& x, const Ints& order, Launcher& gpu) {
    return gpu.scratch(x.type, Layout::dense(x.shape(), order));
  }

  static Shared<cudnnTensorDescriptor_t> describe_tensor(DType type, const Layout& layout) {
    const CudnnApi& api = cudnn_api();
    auto descriptor = create_cudnn_object(api.cudnnCreateTensorDescriptor, api.cudnnDestroyTensorDescriptor);
    check_cudnn(api.cudnnSetTensorNdDescriptor(descriptor.get(), cudnn_type(type), static_cast<int>(layout.rank()),
                                               narrow(layout.shape).data(), narrow(layout.strides).data()),
                "describing a tensor");
    return descriptor;
  }

  // `function` is given the handle and the addresses, and returns cuDNN's status.
  template <class Function>
  static void call(Launcher& gpu, std::string_view name, const std::vector<Array>& arrays, const Function& function,
                   int64_t workspace_bytes = 0) {
    const auto checked = [cudnn = gpu.libraries().cudnn(), name, function](std::span<void* const> at) {
      check_cudnn(function(cudnn_handle(cudnn), at), fmt::format("running {}", name));
    };
    call_plan(gpu, kCudnn, name, {checked, workspace_bytes}, arrays);
  }
};

}  // namespace ortx::cuda
