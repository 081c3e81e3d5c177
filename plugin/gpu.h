// One GPU as ONNX Runtime sees it: memory to allocate, and to copy to and from.
#pragma once

#include <mutex>
#include <unordered_map>

#include "cuda_ops/cuda_device.h"
#include "plugin/ort_api.h"

namespace ortx::plugin {

inline constexpr uint32_t kNvidia = 0x10DE;

// It is opened on first use, so that registering the plugin creates no CUDA context. Safe to use from several threads.
// The plugin finishes its work before each call returns, which is why memory may be reused at once, on any stream.
class Gpu : public OrtAllocator {
 public:
  explicit Gpu(int index);

  int index() const { return index_; }
  const OrtHardwareDevice* hardware() const { return hardware_.get(); }
  const OrtMemoryInfo* memory_info() const { return memory_info_.get(); }
  std::shared_ptr<cuda::Backend> backend();
  void copy(const Tensor& from, Tensor to);

 private:
  void open();  // With the mutex held.
  void* allocate(size_t bytes);
  void release(void* address);

  int index_;
  std::shared_ptr<OrtHardwareDevice> hardware_;
  std::shared_ptr<OrtMemoryInfo> memory_info_;
  std::mutex mutex_;
  std::shared_ptr<cuda::Backend> backend_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Stream> allocating_;
  std::vector<std::unique_ptr<Stream>> idle_copiers_;
  std::unordered_map<void*, Tensor> lent_;
};

using Gpus = std::vector<std::unique_ptr<Gpu>>;

struct Transfer : OrtDataTransferImpl {
  explicit Transfer(const Gpus& gpus);

  Gpu* find(const OrtMemoryDevice* memory) const;

  const Gpus& gpus;
};

}  // namespace ortx::plugin
