// One GPU as ONNX Runtime sees it: memory to allocate, and to copy to and from.
#pragma once

#include <mutex>
#include <unordered_map>

#include "cuda_ops/cuda_device.h"
#include "cuda_ops/runtime/memory.h"
#include "plugin/ort_api.h"

namespace ortx::plugin {

inline constexpr uint32_t kNvidia = 0x10DE;

// Who may read and write a block of memory.
enum class Access : uint8_t {
  anyone,     // ortx finishes its work before each call returns, so the block may be reused as soon as it is freed.
  on_stream,  // Another provider, which frees a block while its kernels are still queued.
  only_ortx,  // It belongs to a session whose every node is ours, and nothing has been copied into it yet.
};

// It is opened on first use, so that registering the plugin creates no CUDA context. Safe to use from several threads.
class Gpu {
 public:
  explicit Gpu(int index);

  int index() const { return index_; }
  const OrtHardwareDevice* hardware() const { return hardware_.get(); }
  const OrtMemoryInfo* memory_info() const { return memory_info_.get(); }
  std::shared_ptr<cuda::Backend> backend();

  // Freed blocks are kept for reuse as long as some session holds one of these.
  std::shared_ptr<void> keep_memory();
  void* allocate(size_t bytes, Access access);
  void release(void* address);

  // A small input from the host stays there until a run takes it, which spares a wait for its copy.
  void copy(const Tensor& from, const Tensor& to, bool may_wait);
  void take_waiting_inputs(Values& inputs);
  void upload_untaken_inputs();  // After a run, in case one of its copies was not of an input.

  void wait_for(void* stream);  // Another provider's CUstream, or null if there is none.
  void wait_until_idle();

 private:
  struct Loan {
    cuda::Allocation block;
    Access access;
  };
  struct WaitingInput {
    Tensor on_host;
    Tensor on_gpu;
    bool taken = false;
  };
  using WaitingInputs = std::unordered_map<void*, WaitingInput>;

  // These are called with the mutex held.
  void open();
  void reclaim_streamed_blocks();
  WaitingInputs::iterator upload(WaitingInputs::iterator input);

  bool leave_waiting(const Tensor& from, const Tensor& to);

  int index_;
  std::shared_ptr<OrtHardwareDevice> hardware_;
  std::shared_ptr<OrtMemoryInfo> memory_info_;

  std::mutex mutex_;
  std::shared_ptr<cuda::Backend> backend_;
  std::shared_ptr<cuda::Pool> pool_;
  int sessions_ = 0;
  std::unordered_map<void*, Loan> loans_;
  std::vector<cuda::Allocation> streamed_blocks_;  // Freed, but perhaps still in use.
  WaitingInputs waiting_;
  std::vector<std::unique_ptr<cuda::Queue>> idle_queues_;
};

// The usable GPUs, in CUDA's order.
class Gpus : public std::vector<std::unique_ptr<Gpu>> {
 public:
  Gpu* find(int64_t index) const;
};

}  // namespace ortx::plugin
