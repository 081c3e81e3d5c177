#include "cuda_ops/runtime/pinned_pool.h"

namespace ortx::cuda {
namespace {

constexpr int64_t kMostOversize = 4;

}  // namespace

// It keeps the map's node, so that giving the block back allocates nothing and cannot fail.
struct PinnedPool::Loan {
  explicit Loan(std::shared_ptr<PinnedPool> pool) : pool(std::move(pool)) {}
  ~Loan() {
    if (!block) return;
    const std::scoped_lock lock(pool->mutex_);
    pool->idle_bytes_ += block.key();
    pool->idle_.insert(std::move(block));
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  std::shared_ptr<PinnedPool> pool;
  Blocks::node_type block;
};

Allocation PinnedPool::allocate(int64_t bytes) {
  if (bytes > limit_) return nullptr;
  const auto loan = std::make_shared<Loan>(shared_from_this());
  loan->block = take(std::min(size_class(bytes), limit_));
  return loan->block ? Allocation(loan, loan->block.mapped().get()) : nullptr;
}

PinnedPool::Blocks::node_type PinnedPool::take(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (const auto fit = idle_.lower_bound(bytes); fit != idle_.end() && fit->first / kMostOversize <= bytes) {
    idle_bytes_ -= fit->first;
    return idle_.extract(fit);
  }

  if (bytes > limit_ - (held_bytes_ - idle_bytes_)) return {};
  while (bytes > limit_ - held_bytes_) {
    idle_bytes_ -= idle_.begin()->first;
    held_bytes_ -= idle_.begin()->first;
    idle_.erase(idle_.begin());
  }
  Allocation memory = backend_->allocate_pinned(bytes);
  if (!memory) return {};
  Blocks::node_type block = idle_.extract(idle_.emplace(bytes, std::move(memory)));
  held_bytes_ += bytes;
  return block;
}

int64_t PinnedPool::bytes_held() const {
  const std::scoped_lock lock(mutex_);
  return held_bytes_;
}

}  // namespace ortx::cuda
