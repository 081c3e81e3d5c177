#include "cuda_ops/plan/constants.h"

#include <set>

namespace ortx::cuda {
namespace {

template <class Visit>
void for_each_buffer(const std::vector<RecordedLaunch>& launches, const Visit& visit) {
  for (const RecordedLaunch& launch : launches)
    for (const Argument::Pointer& pointer : launch.arguments.pointers) visit(pointer.buffer);
}

class Preparation {
 public:
  Preparation(const BufferTable& table, const std::vector<BufferId>& wanted, StreamResources& stream)
      : buffers_(table.buffers),
        setups_(table.setups),
        wanted_(wanted),
        stream_(stream),
        device_(*stream.device),
        blocks_(buffers_.size()),
        addresses_(buffers_.size()),
        kept_(buffers_.size()),
        last_setup_(buffers_.size()),
        runs_(setups_.size()) {}

  std::vector<Allocation> run(std::vector<const KernelSource*> kernels, MemoryNeeds needs) {
    find_missing();
    stream_.pool->require_room(with_weights(needs));
    load_kernels(std::move(kernels));
    const std::scoped_lock lock(device_.uploading);
    find_missing();  // Another stream may have made some in the meantime.
    for (size_t id = 0; id < buffers_.size(); ++id) {
      if (buffers_[id].known_by_address) sources_->push_back(buffers_[id].values.storage());
      if (buffers_[id].role == Buffer::Role::fault) addresses_[id] = stream_.fault_address();
    }
    for (size_t i = 0; i < runs_.size(); ++i)
      if (runs_[i]) run_setup(i);
    std::ranges::for_each(wanted_, [&](BufferId id) { upload(id); });
    if (made_.empty()) return std::move(blocks_);
    // Other streams may use a constant as soon as it is published.
    stream_.synchronize();
    if (used_pool_) stream_.pool->release_idle();
    for (const auto& [key, block] : made_) device_.publish_constant(key, block);
    return std::move(blocks_);
  }

 private:
  // Works back from the launches to the setups whose results nobody has.
  void find_missing() {
    runs_.assign(runs_.size(), false);
    const auto need = [&](BufferId id) {
      const Buffer& buffer = buffers_[id];
      if (!buffer.is_resident() || blocks_[id]) return;
      place(id, device_.find_constant(buffer.key));
      if (!blocks_[id] && buffer.role == Buffer::Role::derived) runs_[buffer.index] = true;
    };
    std::ranges::for_each(wanted_, [&](BufferId id) {
      kept_[id] = true;
      need(id);
    });
    for (size_t i = runs_.size(); i-- > 0;) {
      if (!runs_[i]) continue;
      for_each_buffer(setups_[i]->launches, [&](BufferId id) {
        last_setup_[id] = std::max(last_setup_[id], i);
        need(id);
      });
    }
  }

  // Goes through the allocations that `run` is about to make.
  MemoryNeeds with_weights(MemoryNeeds needs) const {
    std::set<BufferId> counted;
    std::set<Digest> keys;
    int64_t passing = 0;
    const auto count = [&](BufferId id) {
      const Buffer& buffer = buffers_[id];
      if (blocks_[id] || !buffer.is_resident() || !counted.insert(id).second) return;
      if (!kept_[id])
        passing += stream_.pool->bytes_taken_by(buffer.bytes);
      else if (keys.insert(buffer.key).second)
        needs.weights += std::max<int64_t>(buffer.bytes, 1);
      needs.while_loading = std::max(needs.while_loading, needs.weights + passing);
    };
    for (size_t i = 0; i < runs_.size(); ++i) {
      if (!runs_[i]) continue;
      for_each_buffer(setups_[i]->launches, count);
      for_each_buffer(setups_[i]->launches, [&](BufferId id) {
        if (!kept_[id] && last_setup_[id] == i && counted.erase(id) > 0)
          passing -= stream_.pool->bytes_taken_by(buffers_[id].bytes);
      });
    }
    std::ranges::for_each(wanted_, count);
    return needs;
  }

  void load_kernels(std::vector<const KernelSource*> sources) {
    for (size_t i = 0; i < runs_.size(); ++i)
      for (const RecordedLaunch& launch : setups_[i]->launches)
        if (runs_[i]) sources.push_back(launch.source.get());
    device_.load_kernels(sources);
  }

  void place(BufferId id, Allocation block) {
    addresses_[id] = block.get();
    blocks_[id] = std::move(block);
  }

  // A key may hold the address of weights on the host, so a constant that outlives this program keeps those alive.
  void allocate(BufferId id) {
    const Buffer& buffer = buffers_[id];
    used_pool_ |= !kept_[id];
    if (!kept_[id]) return place(id, stream_.pool->allocate(buffer.bytes));
    const auto owner = std::make_shared<std::pair<Allocation, std::shared_ptr<const void>>>(
        stream_.pool->allocate_apart(buffer.bytes), sources_);
    place(id, {owner, owner->first.get()});
    made_[buffer.key] = blocks_[id];
  }

  // Two nodes of one program may ask for the same constant, or for the same copy of it.
  bool find_made(BufferId id) {
    if (const auto twin = made_.find(buffers_[id].key); !blocks_[id] && twin != made_.end()) place(id, twin->second);
    return blocks_[id] != nullptr;
  }

  void upload(BufferId id) {
    const Buffer& buffer = buffers_[id];
    if ((buffer.role != Buffer::Role::constant && buffer.role != Buffer::Role::state) || find_made(id)) return;
    allocate(id);
    if (buffer.bytes > 0)
      stream_.queue->copy(addresses_[id], Place::device, buffer.values.bytes(), Place::host, buffer.bytes);
  }

  void run_setup(size_t index) {
    const Setup& setup = *setups_[index];
    if (!std::ranges::all_of(setup.derived, [&](BufferId id) { return find_made(id); })) launch(setup);
    for_each_buffer(setup.launches, [&](BufferId id) {
      if (!kept_[id] && last_setup_[id] == index) place(id, nullptr);
    });
  }

  void launch(const Setup& setup) {
    // Other streams may be reading those of its results that are there already, so it writes spare copies of them.
    std::vector<Allocation> spares;
    for (const BufferId id : setup.derived)
      if (blocks_[id])
        addresses_[id] = spares.emplace_back(stream_.pool->allocate(buffers_[id].bytes)).get();
      else
        allocate(id);
    for_each_buffer(setup.launches, [&](BufferId id) { upload(id); });
    for (const RecordedLaunch& one : setup.launches) {
      const BoundLaunch bound = bind_launch(
          one, device_.kernel(*one.source), SizeValues(), [&](BufferId id) { return addresses_[id]; },
          *device_.backend);
      stream_.queue->launch({&bound, 1});
    }
    for (const BufferId id : setup.derived) addresses_[id] = blocks_[id].get();
  }

  const std::deque<Buffer>& buffers_;
  const std::vector<std::shared_ptr<const Setup>>& setups_;
  const std::vector<BufferId>& wanted_;
  StreamResources& stream_;
  DeviceResources& device_;
  std::vector<Allocation> blocks_;
  std::vector<std::byte*> addresses_;
  std::vector<bool> kept_;  // Read on every run, not only by setups.
  std::vector<size_t> last_setup_;
  std::vector<bool> runs_;
  bool used_pool_ = false;
  std::map<Digest, Allocation> made_;
  std::shared_ptr<std::vector<Allocation>> sources_ = std::make_shared<std::vector<Allocation>>();
};

}  // namespace

std::vector<Allocation> prepare_constants(const BufferTable& table, const std::vector<BufferId>& wanted,
                                          std::vector<const KernelSource*> kernels, StreamResources& stream,
                                          MemoryNeeds needs) {
  return Preparation(table, wanted, stream).run(std::move(kernels), needs);
}

}  // namespace ortx::cuda
