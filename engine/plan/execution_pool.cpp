#include "engine/plan/execution_pool.h"

namespace ortx {

ExecutionPool::Lease ExecutionPool::borrow() {
  std::unique_ptr<Execution> execution;
  // The one returned last is the likeliest to have a plan for the next inputs.
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    execution = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!execution) execution = std::make_unique<Execution>(graph_, device_, options_);
  return {execution.release(), [this](Execution* returned) {
            const std::scoped_lock lock(mutex_);
            idle_.emplace_back(returned);
          }};
}

}  // namespace ortx
