#include "cli/compare/layers.h"

#include <algorithm>
#include <unordered_map>

#include "cli/compare/figures.h"

namespace ortx::cli {
namespace {

// A quantiser drops a Relu or a Clip whose work QuantizeLinear does, and gives its name to the tensor before it. So a
// tensor that is only ever quantised is judged after DequantizeLinear.
class SeenValues {
 public:
  explicit SeenValues(const Graph& graph) : readers_(graph.values.size()) {
    for (const Node& node : graph.nodes)
      for (const ValueId id : node.inputs)
        if (id != kNoValue) readers_[id].push_back(&node);
  }

  ValueId of(ValueId id) const {
    if (!only_read_by("QuantizeLinear", id)) return id;
    const ValueId codes = readers_[id].front()->outputs.front();
    return only_read_by("DequantizeLinear", codes) ? readers_[codes].front()->outputs.front() : id;
  }

 private:
  bool only_read_by(std::string_view op, ValueId id) const {
    return !readers_[id].empty() && std::ranges::all_of(readers_[id], [&](const Node* node) {
      return node->origins.front()->op == op && node->inputs.front() == id;
    });
  }

  std::vector<std::vector<const Node*>> readers_;
};

bool is_real_tensor(const Graph& graph, ValueId id) {
  return id != kNoValue && graph.type(id).is_tensor() && kFloatTypes.contains(graph.type(id).element);
}

struct Shared {
  std::vector<Layer> layers;
  ValueIds in_first;
  ValueIds in_second;
};

Shared shared_tensors(const Graph& first, const Graph& second) {
  const SeenValues seen_in_first(first);
  std::unordered_map<std::string_view, ValueId> by_name;
  for (const Node& node : first.nodes)
    for (const ValueId id : node.outputs)
      if (!node.inputs.empty() && is_real_tensor(first, id)) by_name[first.values[id].name] = seen_in_first.of(id);

  const SeenValues seen_in_second(second);
  std::vector<bool> taken(second.values.size());
  Shared shared;
  for (const Node& node : second.nodes)
    for (const ValueId id : node.outputs) {
      if (!is_real_tensor(second, id)) continue;
      const auto found = by_name.find(second.values[id].name);
      const ValueId seen = seen_in_second.of(id);
      if (found == by_name.end() || found->first.empty() || taken[seen]) continue;
      taken[seen] = true;
      const Origin& origin = *node.origins.front();
      shared.layers.push_back({.tensor = second.values[id].name, .node = origin.name, .op = origin.op});
      shared.in_first.push_back(found->second);
      shared.in_second.push_back(seen);
    }
  return shared;
}

}  // namespace

const Layer* LayerReport::parting(bool expects_noise) const {
  constexpr size_t kFewestForMedian = 5;
  constexpr double kStandsOut = 4;  // Times the median. In an int8 ResNet-18, the noisiest layer has about twice it.
  Doubles errors;
  for (const Layer& layer : layers)
    if (layer.differs) errors.push_back(layer.own_error);
  if (errors.empty()) return nullptr;
  std::ranges::sort(errors);
  const double largest = errors.back();
  if (expects_noise && errors.size() >= kFewestForMedian && largest < kStandsOut * errors[errors.size() / 2])
    return nullptr;

  const auto found = std::ranges::find_if(
      layers, [&](const Layer& layer) { return layer.differs && (!expects_noise || layer.own_error >= largest / 2); });
  return found == layers.end() ? nullptr : &*found;
}

std::vector<Layer> measure_layers(const LayerProbe& probe) {
  Shared shared = shared_tensors(probe.first, probe.second);
  if (shared.layers.empty()) return {};
  const Values expected = probe.run_first(shared.in_first);
  Graph graph = probe.second;
  graph.outputs = shared.in_second;

  // As usual. A name that stands for tensors of two shapes is shared only by chance.
  std::vector<size_t> alike;
  Values actual = probe.run_second(graph, {});
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i].tensor().shape() == expected[i].tensor().shape()) alike.push_back(i);
    shared.layers[i].drift = sum_up(expected[i], actual[i]).relative_l2();
  }
  actual.clear();

  // With each reader of a shared tensor reading the first model's value, so that no error is passed on.
  std::unordered_map<ValueId, ValueId> stand_ins;
  Values given;
  for (const size_t i : alike) {
    const Type type = graph.type(shared.in_second[i]);
    stand_ins[shared.in_second[i]] = graph.inputs.emplace_back(graph.add_value(type));
    given.push_back(converted(expected[i], type.element));
  }
  for (Node& node : graph.nodes)
    for (ValueId& id : node.inputs)
      if (const auto found = stand_ins.find(id); found != stand_ins.end()) id = found->second;
  actual = probe.run_second(std::move(graph), given);

  std::vector<Layer> layers;
  for (const size_t i : alike) {
    Layer& layer = layers.emplace_back(std::move(shared.layers[i]));
    layer.own_error = sum_up(expected[i], actual[i]).relative_l2();
    layer.differs = layer.own_error > probe.rounding;
  }
  return layers;
}

}  // namespace ortx::cli
