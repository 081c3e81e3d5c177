// The CUDA driver's functions, opened on first use.
#pragma once

#include <cuda.h>

#include <string_view>

#include "cuda_ops/runtime/backend.h"
#include "cuda_ops/runtime/shared_library.h"

namespace ortx::cuda {

struct Driver {
  SharedLibrary library{"libcuda.so.1", "using a GPU needs NVIDIA's driver, version 580 or later"};
  ORTX_IMPORT(cuInit);
  ORTX_IMPORT(cuDriverGetVersion);
  ORTX_IMPORT(cuGetErrorString);
  ORTX_IMPORT(cuDeviceGetCount);
  ORTX_IMPORT(cuDeviceGet);
  ORTX_IMPORT(cuDeviceGetName);
  ORTX_IMPORT(cuDeviceGetAttribute);
  ORTX_IMPORT(cuDevicePrimaryCtxRetain);
  ORTX_IMPORT(cuCtxSetCurrent);
  ORTX_IMPORT(cuCtxSynchronize);
  ORTX_IMPORT(cuCtxPushCurrent);
  ORTX_IMPORT(cuCtxPopCurrent);
  ORTX_IMPORT(cuPointerGetAttributes);
  ORTX_IMPORT(cuMemAlloc);
  ORTX_IMPORT(cuMemFree);
  ORTX_IMPORT(cuMemGetInfo);
  ORTX_IMPORT(cuMemHostAlloc);
  ORTX_IMPORT(cuMemFreeHost);
  ORTX_IMPORT(cuMemcpyAsync);
  ORTX_IMPORT(cuEventCreate);
  ORTX_IMPORT(cuEventDestroy);
  ORTX_IMPORT(cuEventRecord);
  ORTX_IMPORT(cuEventSynchronize);
  ORTX_IMPORT(cuModuleLoadData);
  ORTX_IMPORT(cuModuleUnload);
  ORTX_IMPORT(cuModuleGetFunction);
  ORTX_IMPORT(cuFuncGetAttribute);
  ORTX_IMPORT(cuFuncSetAttribute);
  ORTX_IMPORT(cuOccupancyMaxPotentialClusterSize);
  ORTX_IMPORT(cuOccupancyMaxActiveClusters);
  ORTX_IMPORT(cuLaunchKernelEx);
  ORTX_IMPORT(cuStreamCreate);
  ORTX_IMPORT(cuStreamDestroy);
  ORTX_IMPORT(cuStreamQuery);
  ORTX_IMPORT(cuStreamSynchronize);
  ORTX_IMPORT(cuStreamWaitEvent);
  ORTX_IMPORT(cuStreamGetId);
  ORTX_IMPORT(cuStreamIsCapturing);
  ORTX_IMPORT(cuStreamBeginCapture);
  ORTX_IMPORT(cuStreamEndCapture);
  ORTX_IMPORT(cuGraphCreate);
  ORTX_IMPORT(cuGraphAddKernelNode);
  ORTX_IMPORT(cuGraphKernelNodeSetAttribute);
  ORTX_IMPORT(cuGraphAddDependencies);
  ORTX_IMPORT(cuGraphInstantiate);
  ORTX_IMPORT(cuGraphLaunch);
  ORTX_IMPORT(cuGraphDestroy);
  ORTX_IMPORT(cuGraphExecDestroy);
  ORTX_IMPORT(cuTensorMapEncodeTiled);
  ORTX_IMPORT(cuTensorMapEncodeIm2col);
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

// Initialised. Throws MachineError if the driver is missing, too old, or finds no GPU.
const Driver& driver();
int driver_version();  // 13000 for CUDA 13.0.

void check(CUresult result, std::string_view doing);

// What the driver knows of an address. For ordinary host memory, it is all zeros.
struct PointerInfo {
  unsigned memory_type = 0;  // A CUmemorytype.
  unsigned managed = 0;
  int device = 0;
  CUdeviceptr start = 0;  // Of its allocation.
  size_t bytes = 0;
};
PointerInfo describe_pointer(const std::byte* address);

std::unique_ptr<Queue> open_driver_queue(CUcontext context, const Target& target);

// These need a current context.
void find_cluster_sizes(Target& target);
// A chain of kernels, with no library calls. With `overlaps`, each is a programmatic dependent of the one before it.
Owned<CUgraph> build_graph(std::span<const BoundLaunch> launches, bool overlaps);
void encode_tensor_map(const TensorMap& map, std::byte* address, std::byte* descriptor);

}  // namespace ortx::cuda
