// The part of cuDNN 9's interface that ortx calls, opened on first use.
#pragma once

#include <cudnn.h>

#include "cuda_ops/libraries/libraries.h"
#include "cuda_ops/runtime/shared_library.h"

namespace ortx::cuda {

struct CudnnApi {
  CudnnApi(SharedLibrary opened, std::string found) : library(std::move(opened)), description(std::move(found)) {}

  SharedLibrary library;
  std::string description;  // Its version and its path.

  ORTX_IMPORT(cudnnGetErrorString);
  ORTX_IMPORT(cudnnCreate);
  ORTX_IMPORT(cudnnDestroy);
  ORTX_IMPORT(cudnnSetStream);

  ORTX_IMPORT(cudnnBackendCreateDescriptor);
  ORTX_IMPORT(cudnnBackendDestroyDescriptor);
  ORTX_IMPORT(cudnnBackendSetAttribute);
  ORTX_IMPORT(cudnnBackendGetAttribute);
  ORTX_IMPORT(cudnnBackendFinalize);
  ORTX_IMPORT(cudnnBackendExecute);

  // These take (alpha, x's descriptor, x, beta, y's descriptor, y), and give y = alpha * f(x) + beta * y.
  ORTX_IMPORT(cudnnPoolingForward);
  ORTX_IMPORT(cudnnSoftmaxForward);
  ORTX_IMPORT(cudnnLRNCrossChannelForward);
  ORTX_IMPORT(cudnnReduceTensor);
  ORTX_IMPORT(cudnnBatchNormalizationForwardInference);
  ORTX_IMPORT(cudnnBatchNormalizationForwardTraining);
  ORTX_IMPORT(cudnnGetReductionWorkspaceSize);

  ORTX_IMPORT(cudnnCreateTensorDescriptor);
  ORTX_IMPORT(cudnnSetTensorNdDescriptor);
  ORTX_IMPORT(cudnnDestroyTensorDescriptor);
  ORTX_IMPORT(cudnnCreatePoolingDescriptor);
  ORTX_IMPORT(cudnnSetPoolingNdDescriptor);
  ORTX_IMPORT(cudnnDestroyPoolingDescriptor);
  ORTX_IMPORT(cudnnCreateReduceTensorDescriptor);
  ORTX_IMPORT(cudnnSetReduceTensorDescriptor);
  ORTX_IMPORT(cudnnDestroyReduceTensorDescriptor);
  ORTX_IMPORT(cudnnCreateLRNDescriptor);
  ORTX_IMPORT(cudnnSetLRNDescriptor);
  ORTX_IMPORT(cudnnDestroyLRNDescriptor);
};

// Throws MachineError if cuDNN is missing, is not version 9, or lacks one of its parts.
const CudnnApi& cudnn_api();

void check_cudnn(cudnnStatus_t status, std::string_view doing);

template <class Object>
Shared<Object> create_cudnn_object(cudnnStatus_t (*create)(Object*), cudnnStatus_t (*destroy)(Object),
                                   std::string_view doing = "creating a descriptor") {
  Object object = nullptr;
  check_cudnn(create(&object), doing);
  return {object, destroy};
}

inline cudnnHandle_t cudnn_handle(const Handle& handle) { return static_cast<cudnnHandle_t>(handle.get()); }

cudnnDataType_t cudnn_type(DType type);  // float32, float16 or bfloat16.

}  // namespace ortx::cuda
