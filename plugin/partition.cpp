#include "plugin/partition.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/support/log.h"
#include "plugin/import.h"

namespace ortx::plugin {
namespace {

bool is_tensor(const OrtValueInfo* value) { return !value || type_of(value).is_tensor(); }

// ONNX Runtime offers the inside of an If or a Loop first. If the whole node can be taken, the inside waits for that.
// So does that of a SequenceMap, which ONNX Runtime goes on to rewrite as a Loop, and cannot once it holds a fused
// node.
bool waits_for_parent(const OrtGraph* graph) {
  const OrtNode* parent = get(api().Graph_GetParentNode, graph);
  if (parent && std::string_view(get(api().Node_GetOperatorType, parent)) == "SequenceMap") return true;
  return parent && std::ranges::all_of(inputs_of(parent), is_tensor) &&
         std::ranges::all_of(outputs_of(parent), is_tensor) && covers(parent);
}

class Partition {
 public:
  explicit Partition(const OrtGraph* graph) {
    for (const OrtValueInfo* output : list(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph))
      graph_outputs_.insert(name_of(output));
    for (const OrtNode* node : list(api().Graph_GetNumNodes, api().Graph_GetNodes, graph)) {
      const char* owner = get(api().Node_GetEpName, node);
      const Verdict verdict = owner && *owner != '\0' ? no("{} has it", owner) : covers(node);
      if (!verdict) log_info("ortx leaves node \"{}\": {}", get(api().Node_GetName, node), verdict.reason);
      for (const OrtValueInfo* output : outputs_of(node))
        if (output) producers_[name_of(output)] = members_.size();
      members_.push_back({node, verdict.ok});
    }
    do assign_groups();
    while (release_containers());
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

  std::vector<Member> members_;  // In running order.
  std::unordered_map<std::string, size_t> producers_;
  std::set<std::string> graph_outputs_;
};

}  // namespace

std::vector<NodeGroup> partition(const OrtGraph* graph) {
  return waits_for_parent(graph) ? std::vector<NodeGroup>{} : Partition(graph).groups();
}

}  // namespace ortx::plugin
