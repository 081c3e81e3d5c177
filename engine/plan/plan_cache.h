#pragma once

#include <algorithm>
#include <list>
#include <unordered_map>

#include "engine/graph/graph.h"

namespace ortx {

// The most recently used plans, of a model's graph and of the graphs that its plans lead on to. An entry has a `graph`.
template <class Entry>
class PlanCache {
 public:
  static constexpr size_t kMostOfOneGraph = 32;

  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // The most recently used first.
  std::vector<std::shared_ptr<Entry>> all_of(const Graph& graph) const {
    std::vector<std::shared_ptr<Entry>> result;
    if (const auto found = by_graph_.find(&graph); found != by_graph_.end())
      for (const auto entry : found->second) result.push_back(*entry);
    return result;
  }

  template <class Test>
  std::shared_ptr<Entry> use_first(const Graph& graph, const Test& test) {
    const auto siblings = by_graph_.find(&graph);
    if (siblings == by_graph_.end()) return nullptr;
    const auto found = std::ranges::find_if(siblings->second, [&](auto entry) { return test(**entry); });
    if (found == siblings->second.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, *found);
    std::rotate(siblings->second.begin(), found, found + 1);
    return entries_.front();
  }

  void insert(std::shared_ptr<Entry> entry) {
    auto& siblings = by_graph_[entry->graph.get()];
    entries_.push_front(std::move(entry));
    siblings.insert(siblings.begin(), entries_.begin());
    if (siblings.size() > kMostOfOneGraph) erase(**siblings.back());
    if (entries_.size() > capacity_) erase(*entries_.back());
  }

  void erase(const Entry& entry) {
    const auto siblings = by_graph_.find(entry.graph.get());
    if (siblings == by_graph_.end()) return;
    const auto found = std::ranges::find(siblings->second, &entry, [](auto other) { return other->get(); });
    if (found == siblings->second.end()) return;
    const auto place = *found;
    siblings->second.erase(found);
    if (siblings->second.empty()) by_graph_.erase(siblings);
    entries_.erase(place);
  }

 private:
  using Entries = std::list<std::shared_ptr<Entry>>;

  size_t capacity_;
  Entries entries_;  // The most recently used comes first, here and below.
  std::unordered_map<const Graph*, std::vector<typename Entries::iterator>> by_graph_;
};

}  // namespace ortx
