#include "engine/plan/placement.h"

#include <algorithm>
#include <set>

#include "engine/graph/extract.h"
#include "engine/graph/host_values.h"

namespace ortx {
namespace {

// Planning a segment copies all that comes after it, so a long chain of segments is cut into parts of this many.
constexpr size_t kMostSegmentsInPart = 12;

// Derived values are repeated in each stage that is planned, since they stop being constants when passed on.
std::vector<Node> with_derivations(const Placement& placed, std::vector<Node> nodes, ValueIds wanted) {
  for (const Node& node : nodes) wanted.insert(wanted.end(), node.inputs.begin(), node.inputs.end());
  std::vector<Node> result = placed.derivations_for(std::move(wanted));
  std::ranges::move(nodes, std::back_inserter(result));
  return result;
}

// Cuts only where a segment is likely to end anyway: after control flow, a fallback, or a value that is read back.
std::vector<std::vector<Node>> rest_in_parts(Placement& placed, const Device& device) {
  std::vector<size_t> depths(placed.work.values.size());
  std::vector<bool> host;
  for (const ValueInfo& value : placed.work.values) host.push_back(value.known && value.known->has_values());
  std::vector<std::vector<Node>> parts;
  for (Node& node : placed.rest) {
    const Traits& traits = node.op->traits();
    size_t depth = 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kNoValue || placed.phases[id] != Phase::rest) continue;
      depth = std::max(depth, depths[id] + (!host[id] && std::ranges::count(traits.shape_inputs, i) > 0 ? 1 : 0));
    }
    const bool on_host = is_host_node(node, host);
    const bool ends_segment =
        traits.sized_by_data || runs_as_control(placed.work, node) || !device.covers(placed.work, node);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      depths[id] = depth + (ends_segment && !on_host ? 1 : 0);
      host[id] = on_host;
    }
    parts.resize(std::max(parts.size(), depth / kMostSegmentsInPart + 1));
    parts[depth / kMostSegmentsInPart].push_back(std::move(node));
  }
  return parts;
}

}  // namespace

std::vector<Node> Placement::derivations_for(ValueIds wanted) const {
  std::set<size_t> needed;
  while (!wanted.empty()) {
    const ValueId id = wanted.back();
    wanted.pop_back();
    if (id == kNoValue || phases[id] != Phase::derived) continue;
    const size_t index = derivation_of.at(id);
    if (needed.insert(index).second) std::ranges::copy(derivations[index].inputs, std::back_inserter(wanted));
  }
  std::vector<Node> result;
  for (const size_t index : needed) result.push_back(derivations[index]);
  return result;
}

// From the last stage to the first, each giving what the later ones need.
void cut_into_stages(Placement placed, const ValueIds& outputs, const Device& device, Specialization& result) {
  constexpr size_t kSegment = 0;
  constexpr size_t kEager = 1;
  std::vector<std::vector<Node>> stages = rest_in_parts(placed, device);
  stages.insert(stages.begin(), std::move(placed.eager));
  stages.insert(stages.begin(), std::move(placed.segment));
  std::vector<size_t> makers(placed.work.values.size(), kSegment);
  for (size_t i = 0; i < stages.size(); ++i)
    for (const Node& node : stages[i])
      for (const ValueId id : node.outputs)
        if (id != kNoValue) makers[id] = i;
  std::vector<ValueIds> made(stages.size());
  const auto need = [&](const ValueIds& ids) {
    for (const ValueId id : ids)
      if (placed.phases[id] != Phase::input) made[makers[id]].push_back(id);
  };
  need(outputs);
  std::vector<Extract> extracts(stages.size());
  for (size_t i = stages.size(); i-- > 0;) {
    std::ranges::sort(made[i]);
    made[i].erase(std::unique(made[i].begin(), made[i].end()), made[i].end());
    if (i != kEager) stages[i] = with_derivations(placed, std::move(stages[i]), made[i]);
    extracts[i] =
        extract(placed.work, std::move(stages[i]), made[i], i == kSegment ? TracedValues::kept : TracedValues::passed);
    need(extracts[i].inputs);
  }

  std::unordered_map<ValueId, size_t> slots;
  size_t next_slot = placed.work.inputs.size();
  for (size_t i = 0; i < placed.work.inputs.size(); ++i) slots[static_cast<ValueId>(i)] = i;
  const auto add_constants = [&](const ValueIds& ids) {
    for (const ValueId id : ids) {
      if (!placed.work.has_values(id) || slots.contains(id)) continue;
      slots[id] = next_slot++;
      result.constants.emplace_back(placed.work.tensor(id));
    }
  };
  add_constants(outputs);
  for (const Extract& stage : extracts) add_constants(stage.inputs);
  for (size_t i = 0; i < stages.size(); ++i) {
    if (made[i].empty()) continue;
    Stage& stage = i == kSegment ? result.segment : i == kEager ? result.eager : result.rest.emplace_back();
    stage.graph = std::make_shared<Graph>(std::move(extracts[i].graph));
    for (const ValueId id : extracts[i].inputs) stage.inputs.push_back(slots.at(id));
    for (const ValueId id : made[i]) slots[id] = next_slot++;
  }
  for (const ValueId id : outputs) result.outputs.push_back(slots.at(id));
}

}  // namespace ortx
