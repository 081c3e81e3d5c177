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
};

// The most recently used plans, of a model's graph and of the graphs that its plans lead on to.
class PlanCache {
 public:
  static constexpr size_t kMostPlansOfOneGraph = 32;
  static constexpr size_t kMostPlans = 1024;

  // `value_of(i)` gives input i on the host.
  std::shared_ptr<Plan> find(const Graph& graph, const Values& inputs,
                             const std::function<const Tensor&(size_t)>& value_of);
  void insert(std::shared_ptr<Plan> plan, const Values& inputs);

 private:
  using Plans = std::list<std::shared_ptr<Plan>>;
  void erase(Plans::iterator plan);

  Plans plans_;  // The most recently used comes first, here and below.
  std::unordered_map<const Graph*, std::vector<Plans::iterator>> by_graph_;
};

}  // namespace ortx
