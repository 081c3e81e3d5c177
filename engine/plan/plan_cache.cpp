#include "engine/plan/plan_cache.h"

#include <algorithm>

namespace ortx {
namespace {

const Shape& planned_shape(const Graph& graph, const Values& inputs, size_t i) {
  static const Shape none;
  return graph.type(graph.inputs[i]).is_tensor() && inputs[i].is_tensor() ? inputs[i].tensor().shape() : none;
}

size_t count_nodes(const Graph& graph) {
  size_t count = graph.nodes.size();
  for (const Node& node : graph.nodes)
    for (const auto& subgraph : node.subgraphs) count += count_nodes(*subgraph);
  return count;
}

}  // namespace

PlanCache::PlanCache(const Graph& model) : capacity_(kSparePlans + count_nodes(model)) {}

std::shared_ptr<Plan> PlanCache::find(const Graph& graph, const Values& inputs,
                                      const std::function<const Tensor&(size_t)>& value_of) {
  const auto entry = by_graph_.find(&graph);
  if (entry == by_graph_.end()) return nullptr;
  const auto fits = [&](Plans::iterator candidate) {
    const Plan& plan = **candidate;
    for (size_t i = 0; i < inputs.size(); ++i)
      if (planned_shape(graph, inputs, i) != plan.input_shapes[i]) return false;
    return std::ranges::all_of(plan.stages.read_inputs,
                               [&](const auto& read) { return identical(value_of(read.first), read.second); });
  };
  std::vector<Plans::iterator>& candidates = entry->second;
  const auto found = std::ranges::find_if(candidates, fits);
  if (found == candidates.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, *found);
  std::rotate(candidates.begin(), found, found + 1);
  return plans_.front();
}

void PlanCache::insert(std::shared_ptr<Plan> plan, const Values& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) plan->input_shapes.push_back(planned_shape(*plan->graph, inputs, i));
  std::vector<Plans::iterator>& siblings = by_graph_[plan->graph.get()];
  plans_.push_front(std::move(plan));
  siblings.insert(siblings.begin(), plans_.begin());
  if (siblings.size() > kMostPlansOfOneGraph) erase(siblings.back());
  if (plans_.size() > capacity_) erase(std::prev(plans_.end()));
}

void PlanCache::erase(Plans::iterator plan) {
  const std::shared_ptr<Plan> erased = std::move(*plan);
  std::vector<Plans::iterator>& siblings = by_graph_.at(erased->graph.get());
  std::erase(siblings, plan);
  if (siblings.empty()) by_graph_.erase(erased->graph.get());
  plans_.erase(plan);
  // Nothing can reach the plans of its remainder any more.
  for (const Stage& part : erased->stages.rest)
    while (by_graph_.contains(part.graph.get())) erase(by_graph_.at(part.graph.get()).back());
}

}  // namespace ortx
