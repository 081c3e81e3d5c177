// What an ortx_model stands for, and its contexts share.
#pragma once

#include <deque>

#include "cuda_ops/runtime/memory.h"
#include "library/options.h"
#include "session/session.h"

namespace ortx::library {

// Any thread may add one, or take one.
class Warnings {
 public:
  void add(const std::string& text);  // Unless it was added before.
  const char* next();                 // Null if all have been taken.

 private:
  std::mutex mutex_;
  std::set<std::string> all_;
  std::deque<const char*> waiting_;
};

class LoadedModel {
 public:
  // `import` runs while the GPU is being opened, which takes as long.
  LoadedModel(const std::function<Model()>& import, ModelOptions options);

  const Model& model() const { return model_; }
  Session& session() { return *session_; }
  Device* device() const { return device_.get(); }  // Null for the reference, like the backend.
  cuda::Backend* backend() const { return backend_.get(); }
  std::optional<int> gpu_index() const { return gpu_index_; }
  Warnings& warnings() { return *warnings_; }

  // Where outputs on the GPU come from. The caller may free one while its stream still reads it, so a block is reused
  // only by a run that waits for that same stream.
  std::shared_ptr<cuda::Pool> output_pool(uint64_t stream_id);

 private:
  Model model_;
  std::shared_ptr<Warnings> warnings_ = std::make_shared<Warnings>();
  std::optional<int> gpu_index_;
  std::shared_ptr<cuda::Backend> backend_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Session> session_;
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<cuda::Pool>> output_pools_;
};

}  // namespace ortx::library
