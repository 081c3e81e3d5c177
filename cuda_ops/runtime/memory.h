#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "cuda_ops/runtime/backend.h"

namespace ortx::cuda {

using Allocation = std::shared_ptr<std::byte>;

struct OutOfMemory : MachineError {
  using MachineError::MachineError;
};

// Eight sizes to each doubling, so that tensors that grow a little find a block to reuse.
int64_t size_class(int64_t bytes);

// What a plan is about to allocate.
struct MemoryNeeds {
  int64_t weights = 0;
  int64_t while_loading = 0;  // The most at any moment, counting weights that are yet to be converted.
  int64_t arena = 0;          // Activations and workspaces.
  int64_t inputs_and_outputs = 0;

  int64_t total() const { return std::max(while_loading, weights + arena + inputs_and_outputs); }
};

// A device's memory, counted against a limit.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  Memory(std::shared_ptr<Backend> backend, int64_t limit) : backend_(std::move(backend)), limit_(limit) {}

  Allocation allocate(int64_t bytes);  // Throws OutOfMemory if there is no room.
  Verdict has_room(const MemoryNeeds& needs) const;
  int64_t bytes_in_use() const { return in_use_; }

 private:
  std::shared_ptr<Backend> backend_;
  int64_t limit_;
  std::atomic<int64_t> in_use_ = 0;
};

// One queue's tensors. A block is reused as soon as it is let go, which is safe because the queue runs in order.
// The lowest free address goes first, so a run that repeats gets the same addresses, and its CUDA graphs stay valid.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  Pool(std::shared_ptr<Memory> memory, bool recycles) : memory_(std::move(memory)), recycles_(recycles) {}

  Allocation allocate(int64_t bytes);
  // For memory that is kept. If there is no room, the pool's idle blocks make way.
  Allocation allocate_apart(int64_t bytes);
  void release_idle();
  int64_t bytes_taken_by(int64_t bytes) const;  // Sizes are rounded up.
  void require_room(const MemoryNeeds& needs);  // Throws OutOfMemory, saying what is needed.

 private:
  void recycle(Allocation block, int64_t bytes);

  std::shared_ptr<Memory> memory_;
  bool recycles_;
  std::mutex mutex_;                               // A tensor may be let go on any thread.
  std::set<std::pair<int64_t, Allocation>> idle_;  // By size, and then by address.
  int64_t idle_bytes_ = 0;
  int64_t lent_bytes_ = 0;
  int64_t most_lent_bytes_ = 0;
};

}  // namespace ortx::cuda
