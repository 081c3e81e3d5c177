// The part of cuDNN 9's interface that ortx calls, declared here so that the build needs none of its headers.
// Enumerations are ints, and handles and descriptors are void*.
#pragma once

#include "cuda_ops/libraries/libraries.h"
#include "cuda_ops/runtime/shared_library.h"

namespace ortx::cuda {

struct CudnnApi {
  CudnnApi(SharedLibrary opened, std::string found) : library(std::move(opened)), description(std::move(found)) {}

  SharedLibrary library;
  std::string description;  // Its version and its path.

  ORTX_DECLARE(cudnnGetErrorString, const char*(int));
  ORTX_DECLARE(cudnnCreate, int(void**));
  ORTX_DECLARE(cudnnDestroy, int(void*));
  ORTX_DECLARE(cudnnSetStream, int(void*, void*));

  ORTX_DECLARE(cudnnBackendCreateDescriptor, int(int, void**));
  ORTX_DECLARE(cudnnBackendDestroyDescriptor, int(void*));
  ORTX_DECLARE(cudnnBackendSetAttribute, int(void*, int, int, int64_t, const void*));
  ORTX_DECLARE(cudnnBackendGetAttribute, int(void*, int, int, int64_t, int64_t*, void*));
  ORTX_DECLARE(cudnnBackendFinalize, int(void*));
  ORTX_DECLARE(cudnnBackendExecute, int(void*, void*, void*));

  // These take (alpha, x's descriptor, x, beta, y's descriptor, y), and give y = alpha * f(x) + beta * y.
  using In = const void*;
  ORTX_DECLARE(cudnnPoolingForward, int(void*, void*, In, void*, In, In, void*, void*));
  ORTX_DECLARE(cudnnSoftmaxForward, int(void*, int, int, In, void*, In, In, void*, void*));
  ORTX_DECLARE(cudnnLRNCrossChannelForward, int(void*, void*, int, In, void*, In, In, void*, void*));
  ORTX_DECLARE(cudnnReduceTensor, int(void*, void*, void*, size_t, void*, size_t, In, void*, In, In, void*, void*));
  ORTX_DECLARE(cudnnBatchNormalizationForwardInference,
               int(void*, int, In, In, void*, In, void*, void*, void*, In, In, In, In, double));
  ORTX_DECLARE(cudnnBatchNormalizationForwardTraining, int(void*, int, In, In, void*, In, void*, void*, void*, In, In,
                                                           double, void*, void*, double, void*, void*));
  ORTX_DECLARE(cudnnGetReductionWorkspaceSize, int(void*, void*, void*, void*, size_t*));

  ORTX_DECLARE(cudnnCreateTensorDescriptor, int(void**));
  ORTX_DECLARE(cudnnSetTensorNdDescriptor, int(void*, int, int, const int*, const int*));
  ORTX_DECLARE(cudnnDestroyTensorDescriptor, int(void*));
  ORTX_DECLARE(cudnnCreatePoolingDescriptor, int(void**));
  ORTX_DECLARE(cudnnSetPoolingNdDescriptor, int(void*, int, int, int, const int*, const int*, const int*));
  ORTX_DECLARE(cudnnDestroyPoolingDescriptor, int(void*));
  ORTX_DECLARE(cudnnCreateReduceTensorDescriptor, int(void**));
  ORTX_DECLARE(cudnnSetReduceTensorDescriptor, int(void*, int, int, int, int, int));
  ORTX_DECLARE(cudnnDestroyReduceTensorDescriptor, int(void*));
  ORTX_DECLARE(cudnnCreateLRNDescriptor, int(void**));
  ORTX_DECLARE(cudnnSetLRNDescriptor, int(void*, unsigned, double, double, double));
  ORTX_DECLARE(cudnnDestroyLRNDescriptor, int(void*));
};

// Throws MachineError if cuDNN is missing, is not version 9, or lacks one of its parts.
const CudnnApi& cudnn_api();

void check_cudnn(int status, std::string_view doing);

Handle create_cudnn_handle(void* stream);
Handle create_cudnn_object(int (*create)(void**), int (*destroy)(void*),
                           std::string_view doing = "creating a descriptor");

int cudnn_type(DType type);  // float32, float16 or bfloat16.

}  // namespace ortx::cuda
