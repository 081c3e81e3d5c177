// A model that is ready to run. The command line and the plugin are its clients.
#pragma once

#include <mutex>

#include "engine/graph/model.h"
#include "engine/plan/execution.h"

namespace ortx {

// The graph that is computed at a precision: fp32 changes it, for the reference too.
std::shared_ptr<const Graph> graph_to_run(const Model& model, Precision precision);

enum class Traffic : uint8_t {
  few_shapes,  // Nothing is compiled before it is needed.
  any_shapes,  // Once shapes are seen to change, it gets ready for others like them: see anticipation.h.
};

// Any number of threads may run it at once. Each borrows an Execution, with its own stream, library handles and scratch
// memory; plans, weights and kernels are shared. The pool grows to the most that were ever borrowed together.
class Session {
 public:
  // With no device, it runs the CPU reference, and has no Execution to lend.
  Session(std::shared_ptr<const Graph> graph, const std::shared_ptr<Device>& device, const PlanOptions& options = {},
          Traffic traffic = Traffic::few_shapes);

  // It goes back to the session, which must outlive it.
  using Lease = std::unique_ptr<Execution, std::function<void(Execution*)>>;
  Lease borrow();

  Values run(const Values& inputs);  // From the host to the host.
  Values upload(const Values& inputs);
  Values run_uploaded(const Values& inputs);  // Waits for the results, and leaves them on the device.
  std::vector<LaunchInfo> profile(const Values& inputs);

  RunStats stats() const;  // Of the run that ended last.
  int64_t plans_compiled() const;
  const std::shared_ptr<CompiledModel>& compiled() const { return compiled_; }

 private:
  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<CompiledModel> compiled_;
  NewShapeHook on_new_shape_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Execution>> idle_;
  size_t executions_ = 0;
};

}  // namespace ortx
