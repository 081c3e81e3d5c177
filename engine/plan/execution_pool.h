#pragma once

#include <mutex>

#include "engine/plan/execution.h"

namespace ortx {

// Lets many threads run one graph at once. Each borrows an Execution, with its own stream, library handles and scratch
// memory; weights and compiled kernels are shared. The pool grows to the most that were ever borrowed together.
class ExecutionPool {
 public:
  // It goes back to the pool, which must outlive it.
  using Lease = std::unique_ptr<Execution, std::function<void(Execution*)>>;

  ExecutionPool(std::shared_ptr<const Graph> graph, std::shared_ptr<Device> device, PlanOptions options = {})
      : graph_(std::move(graph)), device_(std::move(device)), options_(std::move(options)) {}

  Lease borrow();

 private:
  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<Device> device_;
  PlanOptions options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Execution>> idle_;
};

}  // namespace ortx
