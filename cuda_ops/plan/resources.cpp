#include "cuda_ops/plan/resources.h"

#include <unordered_set>
#include <utility>

#include "engine/support/log.h"
#include "engine/support/parallel.h"

namespace ortx::cuda {

DeviceResources::DeviceResources(std::shared_ptr<Backend> backend, DeviceOptions options)
    : backend(std::move(backend)),
      options(std::move(options)),
      memory(std::make_shared<Memory>(this->backend, this->options.memory_limit)) {}

void DeviceResources::load_kernels(const std::vector<const KernelSource*>& sources) {
  std::vector<const KernelSource*> missing;
  {
    std::unordered_set<std::string_view> seen;
    const std::scoped_lock lock(mutex_);
    for (const KernelSource* source : sources)
      if (!kernels_.contains(source->text) && seen.insert(source->text).second) missing.push_back(source);
  }
  if (!missing.empty()) log_info("loading {} kernels", missing.size());
  parallel_for(std::ssize(missing), 1, [&](int64_t i, int64_t /*end*/) { kernel(*missing[i]); });
}

KernelHandle DeviceResources::kernel(const KernelSource& source) {
  std::unique_lock lock(mutex_);
  auto found = kernels_.find(source.text);
  if (found == kernels_.end())  // Whichever thread asks first compiles it, and the others wait.
    found =
        kernels_
            .emplace(source.text, std::async(std::launch::deferred, [this, source] { return backend->load(source); }))
            .first;
  const std::shared_future<KernelHandle> loading = found->second;
  lock.unlock();
  return loading.get();
}

Allocation DeviceResources::find_constant(const Digest& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = constants_.find(key);
  return found == constants_.end() ? nullptr : found->second.lock();
}

void DeviceResources::publish_constant(const Digest& key, const Allocation& block) {
  const std::scoped_lock lock(mutex_);
  constants_[key] = block;
  if (constants_.size() <= 2 * constants_after_sweep_) return;
  std::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
  constants_after_sweep_ = constants_.size();
}

StreamResources::StreamResources(std::shared_ptr<DeviceResources> shared)
    : device(std::move(shared)),
      pool(std::make_shared<Pool>(device->memory, !device->options.separate_buffers)),
      queue(device->backend->open_queue()),
      libraries(device->backend, queue->native_stream()) {}

void StreamResources::reserve_arena(int64_t bytes) {
  if (bytes <= arena_bytes) return;
  queue->synchronize();
  arena = nullptr;
  arena_bytes = 0;
  arena = pool->allocate_apart(bytes);
  arena_bytes = bytes;
}

void StreamResources::throw_fault() const {
  if (const uint64_t code = std::exchange(*queue->fault_flag(), 0); code != 0)
    throw ModelError("{}", fault_message(code));
}

void StreamResources::synchronize() const {
  queue->synchronize();
  throw_fault();
}

}  // namespace ortx::cuda
