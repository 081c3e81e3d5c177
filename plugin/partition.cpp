#include "plugin/partition.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/support/log.h"
#include "plugin/import.h"

namespace ortx::plugin {
namespace {

constexpr size_t kLargeBranch = 16;  // In nodes.

bool is_tensor(const OrtValueInfo* value) { return !value || type_of(value).is_tensor(); }

// Before 1.27, ONNX Runtime gives a fused node only the values that its nodes name as inputs, and not those that their
// subgraphs read. These are the ones that it may miss.
ValueInfos unlisted_inputs(const OrtNode* node) {
  if (is_at_least(27)) return {};
  ValueInfos outer = list(api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs, node);
  const ValueInfos named = list(api().Node_GetNumInputs, api().Node_GetInputs, node);
  std::erase_if(outer, [&](const OrtValueInfo* value) {
    return std::ranges::count(named, value) > 0 || get(api().ValueInfo_IsConstantInitializer, value);
  });
  return outer;
}

bool has_producer(const OrtValueInfo* value) {
  const OrtNode* producer = nullptr;
  api().ReleaseStatus(api().ValueInfo_GetValueProducer(value, &producer, nullptr));
  return producer != nullptr;
}

// ONNX Runtime offers the inside of an If or a Loop first. If the whole node can be taken, the inside waits for that.
// So does that of a SequenceMap, which ONNX Runtime goes on to rewrite as a Loop, and cannot once it holds a fused
// node.
bool waits_for_parent(const OrtGraph* graph, ReplacedWeights& replaced) {
  const OrtNode* parent = get(api().Graph_GetParentNode, graph);
  if (!parent) return false;
  const std::string_view op = get(api().Node_GetOperatorType, parent);
  // Before 1.24.4, the fused nodes of two graphs get the same name, and the model does not load.
  if (op == "SequenceMap" || !is_at_least(24, 4)) return true;
  // It is not yet known whether such an If can be taken. A large branch does not risk being left with it.
  if (op == "If" && !unlisted_inputs(parent).empty() && get(api().Graph_GetNumNodes, graph) >= kLargeBranch)
    return false;
  return std::ranges::all_of(inputs_of(parent), is_tensor) && std::ranges::all_of(outputs_of(parent), is_tensor) &&
         covers(parent, replaced);
}

class Partition {
 public:
  Partition(const OrtGraph* graph, ReplacedWeights& replaced) {
    for (const OrtValueInfo* output : list(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph))
      graph_outputs_.insert(name_of(output));
    for (const OrtNode* node : list(api().Graph_GetNumNodes, api().Graph_GetNodes, graph)) {
      const char* owner = get(api().Node_GetEpName, node);
      const Verdict verdict = owner && *owner != '\0' ? no("{} has it", owner) : covers(node, replaced);
      if (!verdict) log_info("ortx leaves node \"{}\": {}", get(api().Node_GetName, node), verdict.reason);
      for (const OrtValueInfo* output : outputs_of(node))
        if (output) producers_[name_of(output)] = members_.size();
      members_.push_back({node, verdict.ok});
    }
    do assign_groups();
    while (release_containers() || release_unfed_subgraphs());
  }

  std::vector<NodeGroup> groups() const {
    std::map<int, NodeGroup> by_number;
    for (const Member& member : members_)
      if (member.taken) by_number[member.group].push_back(member.node);
    std::vector<NodeGroup> result;
    for (auto& [number, group] : by_number) result.push_back(std::move(group));
    return result;
  }

 private:
  struct Member {
    const OrtNode* node;
    bool taken;
    int group = 0;  // For a node that is left, the first group that can use its results.
  };

  Member* producer(const OrtValueInfo* value) {
    const auto found = value ? producers_.find(name_of(value)) : producers_.end();
    return found == producers_.end() ? nullptr : &members_[found->second];
  }

  void assign_groups() {
    for (Member& member : members_) {
      member.group = 0;
      for (const OrtValueInfo* input : inputs_of(member.node))
        if (const Member* source = producer(input))
          member.group = std::max(member.group, source->group + (source->taken && !member.taken ? 1 : 0));
    }
  }

  // Only tensors can pass in and out of a fused node. Gives whether any node had to be left for that reason.
  bool release_containers() {
    bool released = false;
    const auto release = [&](Member* member) {
      if (!member || !std::exchange(member->taken, false)) return;
      log_info("ortx leaves node \"{}\": it shares a sequence or an optional with ONNX Runtime",
               get(api().Node_GetName, member->node));
      released = true;
    };
    for (Member& member : members_) {
      for (const OrtValueInfo* input : inputs_of(member.node)) {
        Member* source = producer(input);
        if (is_tensor(input) || (source && source->taken && member.taken && source->group == member.group)) continue;
        release(source);
        release(&member);
      }
      for (const OrtValueInfo* output : outputs_of(member.node))
        if (!is_tensor(output) && graph_outputs_.contains(name_of(output))) release(&member);
    }
    return released;
  }

  // The same, for a subgraph that reads a value which its group neither makes nor is given.
  bool release_unfed_subgraphs() {
    for (Member& member : members_) {
      const auto is_at_hand = [&](const OrtValueInfo* value) {
        return std::ranges::any_of(members_, [&](const Member& other) {
          return other.taken && other.group == member.group &&
                 (producer(value) == &other ||
                  std::ranges::count(list(api().Node_GetNumInputs, api().Node_GetInputs, other.node), value) > 0);
        });
      };
      if (!member.taken || std::ranges::all_of(unlisted_inputs(member.node), is_at_hand)) continue;
      log_info("ortx leaves node \"{}\": before 1.27, ONNX Runtime does not pass on the outer values that it reads",
               get(api().Node_GetName, member.node));
      member.taken = false;
      return true;
    }
    return false;
  }

  std::vector<Member> members_;  // In running order.
  std::unordered_map<std::string, size_t> producers_;
  std::set<std::string> graph_outputs_;
};

}  // namespace

std::vector<NodeGroup> partition(const OrtGraph* graph, ReplacedWeights& replaced) {
  return waits_for_parent(graph, replaced) ? std::vector<NodeGroup>{} : Partition(graph, replaced).groups();
}

bool is_whole_model(const OrtGraph* graph, const std::vector<NodeGroup>& groups) {
  return !get(api().Graph_GetParentNode, graph) && groups.size() == 1 &&
         groups[0].size() == get(api().Graph_GetNumNodes, graph) &&
         std::ranges::all_of(list(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph), has_producer);
}

}  // namespace ortx::plugin
