#pragma once

#include <list>
#include <unordered_map>

#include "engine/plan/specialize.h"

namespace ortx {

struct Plan {
  std::shared_ptr<const Graph> graph;
  Shapes input_shapes;  // Empty for an input that is not a tensor.
  Specialization stages;
  std::unique_ptr<Program> program;  // The compiled segment, if there is one.
  std::vector<LaunchInfo> library_launches;
};

// The most recently used plans, of a model's graph and of the graphs that its plans lead on to.
class PlanCache {
 public:
  static constexpr size_t kMostPlansOfOneGraph = 32;
  static constexpr size_t kSparePlans = 1024;

  // Each node of the model may call for a plan of its own.
  explicit PlanCache(const Graph& model);

  // `value_of(i)` gives input i on the host.
  std::shared_ptr<Plan> find(const Graph& graph, const Values& inputs,
                             const std::function<const Tensor&(size_t)>& value_of);
  void insert(std::shared_ptr<Plan> plan, const Values& inputs);

 private:
  using Plans = std::list<std::shared_ptr<Plan>>;
  void erase(Plans::iterator plan);

  size_t capacity_;
  Plans plans_;  // The most recently used comes first, here and below.
  std::unordered_map<const Graph*, std::vector<Plans::iterator>> by_graph_;
};

}  // namespace ortx
