#pragma once

#include <map>
#include <mutex>

#include "cuda_ops/runtime/memory.h"

namespace ortx::cuda {

// Pinned host memory for outputs. Pinning takes far longer than a copy, so a block that is let go is kept for the next.
// The system cannot page such memory out, so what is lent and what is kept stay within a limit together.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  PinnedPool(std::shared_ptr<Backend> backend, int64_t limit) : backend_(std::move(backend)), limit_(limit) {}

  Allocation allocate(int64_t bytes);  // Null if there is no room. A block may be let go on any thread.
  int64_t bytes_held() const;

 private:
  using Blocks = std::multimap<int64_t, Allocation>;  // By size.
  struct Loan;

  Blocks::node_type take(int64_t bytes);

  std::shared_ptr<Backend> backend_;
  int64_t limit_;
  mutable std::mutex mutex_;
  Blocks idle_;
  int64_t idle_bytes_ = 0;
  int64_t held_bytes_ = 0;
};

}  // namespace ortx::cuda
