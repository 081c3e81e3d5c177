#pragma once

#include <atomic>

#include "engine/plan/plan.h"
#include "engine/plan/plan_cache.h"

namespace ortx {

// A graph and its plans on one device. Any number of Executions share it, on any threads.
class CompiledModel {
 public:
  CompiledModel(std::shared_ptr<const Graph> graph, std::shared_ptr<Device> device, PlanOptions options);

  const std::shared_ptr<const Graph>& graph() const { return graph_; }
  Device& device() const { return *device_; }
  const PlanOptions& options() const { return options_; }
  size_t cache_capacity() const { return cache_capacity_; }
  int64_t plans_compiled() const { return plans_compiled_; }

  // `graph` is the model's, or one that its plans lead on to. It compiles a plan if none serves these inputs.
  std::shared_ptr<SizedPlan> size(const std::shared_ptr<const Graph>& graph, const Values& inputs,
                                  const FetchInput& fetch, Stream& stream);

  // Calls `use` with the plan that serves the inputs, under its trace, which holds their sizes. False if there is none.
  using UsePlan = std::function<void(const std::shared_ptr<Plan>&)>;
  bool find(const Graph& graph, const Values& inputs, const FetchInput& fetch, const UsePlan& use);
  void find_or_compile(const std::shared_ptr<const Graph>& graph, const Values& inputs, const FetchInput& fetch,
                       Stream* stream, const UsePlan& use);
  std::vector<std::shared_ptr<Plan>> plans_of(const Graph& graph);

 private:
  void refuse_fallbacks(const Graph& eager) const;

  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<Device> device_;
  PlanOptions options_;
  size_t cache_capacity_;
  std::atomic<int64_t> plans_compiled_ = 0;

  std::mutex compiling_;  // So that threads that meet a new variant together compile it once.
  std::mutex mutex_;
  PlanCache<Plan> plans_;
};

}  // namespace ortx
