#include "cuda_ops/libraries/libraries.h"

#include "cuda_ops/libraries/cublas.h"
#include "cuda_ops/libraries/cudnn.h"

namespace ortx::cuda {

Handle Libraries::open(Slot& slot, const std::function<Handle()>& create) {
  backend_->make_current();
  if (!slot.handle && slot.failure.empty()) {
    try {
      Handle created = create();
      void* address = created.get();
      slot.handle = {address, [backend = backend_, created = std::move(created)](void*) mutable {
                       backend->make_current();
                       created.reset();
                     }};
    } catch (const MachineError& error) {
      slot.failure = error.what();
    }
  }
  if (!slot.handle) throw MachineError("{}", slot.failure);
  return slot.handle;
}

Handle Libraries::cudnn() {
  return open(cudnn_, [this] { return create_cudnn_handle(stream_); });
}

CublasHandle Libraries::cublas() { return {open(cublas_, create_cublas_handle), stream_}; }

LibraryPlan Libraries::plan_for(const std::string& problem, const std::function<LibraryPlan()>& build) {
  constexpr size_t kMostPlans = 1024;
  if (const auto found = plans_.find(problem); found != plans_.end()) return found->second;
  if (plans_.size() == kMostPlans) plans_.clear();  // Programs hold on to those that they use.
  return plans_.emplace(problem, build()).first->second;
}

}  // namespace ortx::cuda
