// What an ortx_context stands for: runs in order, on the caller's memory and in the order of the caller's stream.
#pragma once

#include "library/loaded_model.h"
#include "session/state.h"

namespace ortx::library {

// Threads that share one take turns.
class Context {
 public:
  Context(std::shared_ptr<LoadedModel> model, const ContextOptions& options);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  LoadedModel& model() const { return *model_; }

  // `outputs` has the caller's memory, or `none`. The result has a tensor in place of each `none` that is not state.
  Values run(const Values& inputs, Values outputs, void* stream);
  void wait();
  void reset();
  Tensor read_state(size_t output);

 private:
  class Delivery;

  void check(const Values& inputs, const Values& outputs) const;
  bool is_state(size_t output) const { return state_ && state_->layout().carry_from(output); }
  Values enqueue(const Values& inputs, const ProvideOutput& provide);
  void follow(void* stream);
  void drain() noexcept;

  std::shared_ptr<LoadedModel> model_;
  bool waits_;
  std::mutex mutex_;
  std::optional<State> state_;
  Session::Lease lease_;            // Unless the state has one.
  Execution* execution_ = nullptr;  // Null for the reference.
  size_t fallbacks_reported_ = 0;
};

}  // namespace ortx::library
