// What programs share: across a device, and across one stream.
#pragma once

#include <future>
#include <map>

#include "cuda_ops/cuda_device.h"
#include "cuda_ops/libraries/libraries.h"
#include "cuda_ops/plan/precompiled.h"
#include "cuda_ops/plan/recording.h"
#include "cuda_ops/runtime/pinned_pool.h"

namespace ortx::cuda {

class DeviceResources {
 public:
  DeviceResources(std::shared_ptr<Backend> backend, DeviceOptions options);

  // Compiles, in parallel, those that are not loaded yet. Those that were wished for follow, for a few seconds.
  void load_kernels(const std::vector<const KernelSource*>& sources);
  void wish_for(std::span<const std::shared_ptr<const KernelSource>> sources);
  bool has_kernels(const std::vector<const KernelSource*>& sources);  // Loaded, or in the kernel file.
  KernelHandle kernel(const KernelSource& source);

  // A constant lives as long as some program uses it. Null if none does.
  Allocation find_constant(const Digest& key);
  void publish_constant(const Digest& key, const Allocation& block);

  const std::shared_ptr<Backend> backend;
  const DeviceOptions options;
  const std::shared_ptr<Memory> memory;
  const std::shared_ptr<PinnedPool> pinned;
  const std::unique_ptr<const Precompiled> precompiled;  // Null without a kernel file.
  const Target target;                                   // What plans are made for.
  std::atomic<bool> has_tuning;                          // Whether the cache may hold a choice of --tune for this GPU.
  std::mutex uploading;  // Held while constants are made, so that streams that start together share one copy.

 private:
  std::mutex mutex_;
  std::map<Digest, KernelHandle> kernels_;
  std::map<Digest, std::shared_future<KernelHandle>> loading_;
  std::vector<std::shared_ptr<const KernelSource>> wishes_;
  std::map<Digest, std::weak_ptr<std::byte>> constants_;
  size_t constants_after_sweep_ = 0;
};

Digest tuning_marker(const Backend& backend);
// Tuning is kept under a GPU's name. This entry of the cache holds the name of the last one of a target to be tuned.
Digest tuned_gpu_key(const Target& target);

// A segment's masks, ranges and other data that follow from sizes alone, as the last program to run it left them.
struct PerShapeBlock {
  Allocation memory;
  int64_t bytes = 0;
  int64_t program = 0;
  int64_t faults = 0;
};

struct StreamResources {
  explicit StreamResources(std::shared_ptr<DeviceResources> shared);

  // One arena serves all the stream's programs. Growing it moves it.
  void reserve_arena(int64_t bytes);
  std::byte* fault_address() const { return reinterpret_cast<std::byte*>(queue->fault_flag()); }
  void throw_fault();  // If a kernel raised one. The queue must be idle.
  void synchronize();
  std::shared_ptr<PerShapeBlock> per_shape_block(const Segment* segment);

  const int64_t id;
  const std::shared_ptr<DeviceResources> device;
  const std::shared_ptr<Pool> pool;
  Allocation arena;
  int64_t arena_bytes = 0;
  const std::unique_ptr<Queue> queue;  // After the memory, since it waits for its work as it goes.
  Libraries libraries;
  int64_t programs_sized = 0;
  int64_t faults_thrown = 0;

 private:
  std::map<const Segment*, std::weak_ptr<PerShapeBlock>> per_shape_blocks_;
  size_t blocks_after_sweep_ = 0;
};

}  // namespace ortx::cuda
