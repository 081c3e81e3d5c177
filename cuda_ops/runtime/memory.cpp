#include "cuda_ops/runtime/memory.h"

#include <bit>
#include <cmath>

namespace ortx::cuda {
namespace {

constexpr int64_t kIdleAllowance = 16 << 20;
constexpr int64_t kMostOversize = 4;
// Asking the driver how much is free takes time, so smaller needs are left to fail as they are allocated.
constexpr int64_t kSmallestCheckedNeed = 64 << 20;

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

int64_t size_class(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  const int64_t multiple = std::max(step, kBufferAlignment);
  return checked_add(std::max<int64_t>(bytes, 1), multiple - 1) / multiple * multiple;
}

Allocation Memory::allocate(int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  const int64_t before = in_use_.fetch_add(bytes);
  // Gives the count back however this ends.
  auto counted = std::shared_ptr<void>(nullptr, [self = shared_from_this(), bytes](void*) { self->in_use_ -= bytes; });
  if (limit_ > 0 && bytes > limit_ - before)
    throw OutOfMemory(
        "out of GPU memory: {:.1f} MiB are in use, and {:.1f} MiB more would pass the limit of {:.1f} MiB",
        mebibytes(before), mebibytes(bytes), mebibytes(limit_));
  std::byte* address = backend_->allocate(bytes);
  if (!address)
    throw OutOfMemory("out of GPU memory: {:.1f} MiB are in use, and {:.1f} MiB more are needed", mebibytes(before),
                      mebibytes(bytes));
  return {address, [backend = backend_, counted](std::byte* block) mutable {
            backend->release(block);
            counted.reset();
          }};
}

Verdict Memory::has_room(const MemoryNeeds& needs) const {
  const int64_t held = in_use_;
  std::string available;
  if (limit_ > 0 && needs.total() > limit_ - held)
    available = fmt::format("the limit is {:.2f} MiB", mebibytes(limit_));
  else if (const int64_t free = needs.total() < kSmallestCheckedNeed ? INT64_MAX : backend_->free_bytes();
           needs.total() > free)
    available = fmt::format("only {:.2f} MiB of {} are free", mebibytes(free), backend_->id());
  else
    return yes();
  return no(
      "the model needs {:.2f} MiB, but {} (weights {:.2f}, or {:.2f} while they are converted; activations and "
      "workspaces {:.2f}; inputs and outputs {:.2f}; already held {:.2f})",
      std::ceil(100 * mebibytes(held + needs.total())) / 100, available, mebibytes(needs.weights),
      mebibytes(needs.while_loading), mebibytes(needs.arena), mebibytes(needs.inputs_and_outputs), mebibytes(held));
}

int64_t Pool::bytes_taken_by(int64_t bytes) const {
  return recycles_ ? size_class(bytes) : std::max<int64_t>(bytes, 1);
}

void Pool::require_room(const MemoryNeeds& needs) {
  if (memory_->has_room(needs)) return;
  release_idle();
  if (const Verdict room = memory_->has_room(needs); !room) throw OutOfMemory("out of GPU memory: {}", room.reason);
}

Allocation Pool::allocate_apart(int64_t bytes) {
  try {
    return memory_->allocate(bytes);
  } catch (const MachineError&) {
    release_idle();
    return memory_->allocate(bytes);
  }
}

Allocation Pool::allocate(int64_t bytes) {
  if (!recycles_) return memory_->allocate(bytes);
  bytes = size_class(bytes);
  Allocation block;
  bool crowded = false;
  {
    const std::scoped_lock lock(mutex_);
    // Where shapes change, a block that is somewhat too large is far cheaper than a call to the driver.
    if (const auto fit = idle_.lower_bound({bytes, nullptr});
        fit != idle_.end() && fit->first / kMostOversize <= bytes) {
      bytes = fit->first;
      block = std::move(idle_.extract(fit).value().second);
      idle_bytes_ -= bytes;
    }
    crowded = idle_bytes_ > 2 * most_lent_bytes_ + kIdleAllowance;
  }
  if (!block && crowded) release_idle();
  if (!block) block = allocate_apart(bytes);
  {
    const std::scoped_lock lock(mutex_);
    lent_bytes_ += bytes;
    most_lent_bytes_ = std::max(most_lent_bytes_, lent_bytes_);
  }
  std::byte* address = block.get();
  return {address, [self = shared_from_this(), block = std::move(block), bytes](std::byte*) mutable {
            self->recycle(std::move(block), bytes);
          }};
}

void Pool::recycle(Allocation block, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  lent_bytes_ -= bytes;
  try {
    idle_.emplace(bytes, std::move(block));
    idle_bytes_ += bytes;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a deleter cannot throw, so the block is freed.
  }
}

void Pool::release_idle() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
  idle_bytes_ = 0;
}

}  // namespace ortx::cuda
