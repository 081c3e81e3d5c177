#include "session/host_outputs.h"

#include "cuda_ops/plan/resources.h"

namespace ortx {

Tensor host_tensor_like(const Tensor& result, const Device& device) {
  const std::shared_ptr<cuda::DeviceResources> resources = cuda::resources_of(&device);
  if (resources && result.byte_size() >= cuda::kSmallestDirectCopy)
    if (cuda::Allocation block = resources->pinned->allocate(result.byte_size()))
      return {result.type(), result.shape(), std::move(block)};
  return {result.type(), result.shape()};
}

}  // namespace ortx
