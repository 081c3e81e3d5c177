#include "cuda_ops/libraries/libraries.h"

#include "engine/support/error.h"

namespace ortx::cuda {
namespace {

std::map<std::string_view, LibraryAdapter>& adapters() {
  static std::map<std::string_view, LibraryAdapter> table;
  return table;
}

}  // namespace

bool register_adapter(std::string_view library, LibraryAdapter adapter) {
  return adapters().emplace(library, adapter).second;
}

const LibraryAdapter& adapter_for(std::string_view library) {
  const auto found = adapters().find(library);
  if (found == adapters().end())
    throw MachineError("this build of ortx was made without the headers of {}, so ortx's own kernels run instead",
                       library);
  return found->second;
}

Handle Libraries::open(Slot& slot, std::string_view library) {
  backend_->make_current();
  if (!slot.handle && slot.failure.empty()) {
    try {
      Handle created = adapter_for(library).create_handle(stream_);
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

Handle Libraries::cudnn() { return open(cudnn_, kCudnn); }

CublasHandle Libraries::cublas() { return {open(cublas_, kCublas), stream_}; }

LibraryPlan Libraries::plan_for(const std::string& problem, const std::function<LibraryPlan()>& build) {
  constexpr size_t kMostPlans = 1024;
  if (const auto found = plans_.find(problem); found != plans_.end()) return found->second;
  if (plans_.size() == kMostPlans) plans_.clear();  // Programs hold on to those that they use.
  return plans_.emplace(problem, build()).first->second;
}

}  // namespace ortx::cuda
