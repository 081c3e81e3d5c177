#include "cuda_ops/plan/resources.h"

#include <chrono>
#include <set>
#include <utility>

#include "cuda_ops/runtime/disk_cache.h"
#include "engine/support/log.h"
#include "engine/support/parallel.h"

namespace ortx::cuda {
namespace {

// A request that waits for the compiler anyway waits up to this long for the kernels of other shapes. One pause is
// easier to live with than dozens.
constexpr std::chrono::seconds kTimeForWishes{4};
constexpr int64_t kLargestRoomyArena = 256 << 20;

int64_t next_stream_id() {
  static std::atomic<int64_t> count = 0;
  return ++count;
}

}  // namespace

Digest tuning_marker(const Backend& backend) { return Digest{}.add("tuned").add(backend.name()); }

Digest tuned_gpu_key(const Target& target) {
  return Digest{}.add("tuned GPU").add(target_name(target.arch, target.multiprocessors));
}

DeviceResources::DeviceResources(std::shared_ptr<Backend> backend, DeviceOptions options)
    : backend(std::move(backend)),
      options(std::move(options)),
      memory(std::make_shared<Memory>(this->backend, this->options.memory_limit)),
      pinned(std::make_shared<PinnedPool>(this->backend, this->options.pinned_limit)),
      precompiled(Precompiled::open(this->options, this->backend->target())),
      target(precompiled ? precompiled->as_planned(this->backend->target()) : this->backend->target()),
      has_tuning(precompiled ? !precompiled->choices().empty()
                             : DiskCache().read(tuning_marker(*this->backend)).has_value()) {}

void DeviceResources::wish_for(std::span<const std::shared_ptr<const KernelSource>> sources) {
  if (precompiled) return;  // The file says which shapes are to come.
  const std::scoped_lock lock(mutex_);
  wishes_.insert(wishes_.end(), sources.begin(), sources.end());
}

bool DeviceResources::has_kernels(const std::vector<const KernelSource*>& sources) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(sources, [&](const KernelSource* source) {
    return kernels_.contains(source->digest) || (precompiled && precompiled->has(*source));
  });
}

void DeviceResources::load_kernels(const std::vector<const KernelSource*>& sources) {
  std::vector<const KernelSource*> missing;
  std::set<Digest> seen;
  const auto add = [&](const KernelSource& source) {
    if (!kernels_.contains(source.digest) && seen.insert(source.digest).second) missing.push_back(&source);
  };
  std::unique_lock lock(mutex_);
  for (const KernelSource* source : sources) add(*source);
  const int64_t needed = std::ssize(missing);
  // A request that needs nothing never waits for wishes.
  const auto wishes = needed > 0 ? std::exchange(wishes_, {}) : decltype(wishes_){};
  for (const auto& source : wishes) add(*source);
  lock.unlock();
  if (missing.empty()) return;

  log_info("loading {} kernels, and {} for other shapes", needed, std::ssize(missing) - needed);
  const auto deadline = std::chrono::steady_clock::now() + kTimeForWishes;
  parallel_for(std::ssize(missing), 1, [&](int64_t i, int64_t /*end*/) {
    if (i < needed || std::chrono::steady_clock::now() < deadline) kernel(*missing[i]);
  });

  lock.lock();
  std::ranges::copy_if(wishes, std::back_inserter(wishes_),
                       [&](const auto& source) { return !kernels_.contains(source->digest); });
}

KernelHandle DeviceResources::kernel(const KernelSource& source) {
  std::unique_lock lock(mutex_);
  if (const auto loaded = kernels_.find(source.digest); loaded != kernels_.end()) return loaded->second;
  // Whichever thread asks first compiles it, and the others wait.
  const auto load = [this, source] {
    return precompiled ? precompiled->load(source, *backend) : backend->load(source);
  };
  const std::shared_future<KernelHandle> loading =
      loading_.try_emplace(source.digest, std::async(std::launch::deferred, load)).first->second;
  lock.unlock();
  loading.wait();

  lock.lock();
  loading_.erase(source.digest);
  KernelHandle handle = loading.get();
  return kernels_.try_emplace(source.digest, handle).first->second;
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
    : id(next_stream_id()),
      device(std::move(shared)),
      pool(std::make_shared<Pool>(device->memory, !device->options.separate_buffers)),
      queue(device->backend->open_queue()),
      libraries(device->backend, queue->native_stream()) {}

void StreamResources::reserve_arena(int64_t bytes) {
  if (bytes <= arena_bytes) return;
  queue->synchronize();
  arena = nullptr;
  // An arena that has had to grow will again, and each time stops the stream.
  const int64_t roomy = std::exchange(arena_bytes, 0) * 2;
  if (roomy > bytes && roomy < kLargestRoomyArena && device->options.memory_limit == 0) bytes = roomy;
  arena = pool->allocate_apart(bytes);
  arena_bytes = bytes;
}

void StreamResources::throw_fault() {
  if (const uint64_t code = std::exchange(*queue->fault_flag(), 0); code != 0) {
    ++faults_thrown;
    throw ModelError("{}", fault_message(code));
  }
}

std::shared_ptr<PerShapeBlock> StreamResources::per_shape_block(const Segment* segment) {
  if (auto block = per_shape_blocks_[segment].lock()) return block;
  auto block = std::make_shared<PerShapeBlock>();
  per_shape_blocks_[segment] = block;
  if (per_shape_blocks_.size() > 2 * blocks_after_sweep_) {
    std::erase_if(per_shape_blocks_, [](const auto& entry) { return entry.second.expired(); });
    blocks_after_sweep_ = per_shape_blocks_.size();
  }
  return block;
}

void StreamResources::synchronize() {
  queue->synchronize();
  throw_fault();
}

}  // namespace ortx::cuda
