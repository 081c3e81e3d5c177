#include "engine/plan/specialize.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "engine/graph/extract.h"
#include "engine/graph/host_values.h"
#include "engine/graph/reference.h"

namespace ortx {
namespace {

// A larger constant is left to the device, which computes it once and shares it between plans.
constexpr int64_t kLargestFoldedTensor = 1 << 16;

// Planning a segment copies all that comes after it, so a long chain of segments is cut into parts of this many.
constexpr size_t kMostSegmentsInPart = 12;

// When a value exists.
enum class Phase : uint8_t { input, derived_constant, segment, eager, rest };

class Specializer {
 public:
  Specializer(const Values& inputs, const Device& device, std::function<Tensor(const Tensor&)> to_host,
              KeepsWhole keeps_whole)
      : inputs_(inputs), device_(device), to_host_(std::move(to_host)), keeps_whole_(std::move(keeps_whole)) {}

  Specialization run(const Graph& graph) { return split(place_all(graph)); }

  Graph reopen(const Graph& segment) {
    work_.outputs = place_all(segment);
    ensure(eager_.empty() && rest_.empty(), "a decomposition that was kept whole does not fit in its segment");
    work_.nodes = with_derivations(std::move(segment_), work_.outputs);
    remove_dead_nodes(work_);
    return std::move(work_);
  }

 private:
  ValueIds place_all(const Graph& graph) {
    for (size_t i = 0; i < inputs_.size(); ++i)
      work_.inputs.push_back(add_input(graph.values.at(graph.inputs[i]), inputs_[i]));
    return place_graph(graph, work_.inputs, {});
  }

  ValueId add_value(Type type, std::optional<Tensor> known, Phase phase) {
    phases_.push_back(phase);
    return work_.add_value(type, std::move(known));
  }

  ValueId add_input(const ValueInfo& declared, const Value& given) {
    if (declared.is_constant()) return add_value(declared.type, declared.known, Phase::input);
    if (!declared.type.is_tensor()) return add_value(declared.type, std::nullopt, Phase::input);
    const Tensor& tensor = given.tensor();
    if (tensor.type() != declared.type.element)
      throw ModelError("input \"{}\" must be {}, but is {}", declared.name, declared.type, tensor.type());
    return add_value(declared.type, Tensor::placeholder(tensor.type(), tensor.shape()), Phase::input);
  }

  // Places each node of the graph. Nodes that have no origin of their own get `origins`.
  ValueIds place_graph(const Graph& graph, std::span<const ValueId> inputs, const Origins& origins) {
    ValueIds ours(graph.values.size(), kNoValue);
    for (size_t i = 0; i < inputs.size(); ++i)
      if (graph.inputs[i] != kNoValue) ours[graph.inputs[i]] = inputs[i];
    const auto translate = [&](ValueIds ids) {
      for (ValueId& id : ids) {
        if (id == kNoValue) continue;
        if (ours[id] == kNoValue && graph.is_constant(id))
          ours[id] = add_value(graph.type(id), graph.tensor(id), Phase::input);
        id = ours[id];
      }
      return ids;
    };
    for (const Node& original : graph.nodes) {
      require_operator(original);
      Node node = original;
      node.inputs = translate(original.inputs);
      if (node.origins.empty()) node.origins = origins;
      for (ValueId& id : node.outputs)
        if (id != kNoValue) id = add_value(graph.type(id), std::nullopt, Phase::input);
      const auto place_it = [&] { return place(std::move(node)); };
      const ValueIds outputs = original.origins.empty() || original.derived
                                   ? place_it()
                                   : with_context([&] { return describe(original); }, place_it);
      for (size_t i = 0; i < original.outputs.size(); ++i)
        if (original.outputs[i] != kNoValue) ours[original.outputs[i]] = outputs.at(i);
    }
    return translate(graph.outputs);
  }

  ValueIds place(Node node) {
    const Traits& traits = node.op->traits();
    const bool control = runs_as_control(work_, node);
    const bool has_values = settle_shape_inputs(node);
    if (control) {
      if (const auto chosen = node.op->chosen_subgraph(work_.operands(std::span(node.inputs).first(node.own_inputs()))))
        return place_graph(*node.subgraphs.at(*chosen), std::span(node.inputs).last(node.captures), {});
    }
    Phase phase = Phase::input;
    for (const ValueId id : node.inputs)
      if (id != kNoValue) phase = std::max(phase, phases_[id]);
    // A branch waits for its condition, so that it can be inlined.
    if (phase == Phase::rest || (control && !has_values)) return append(std::move(node), Phase::rest);
    if (control) return append(with_constant_captures(std::move(node)), Phase::eager);

    const bool covered = device_.covers(work_, node).ok;
    if (phase == Phase::eager || !has_values) return append(std::move(node), covered ? Phase::rest : Phase::eager);

    const Inputs inputs = work_.operands(node.inputs);
    const Shapes shapes = traits.has_shapes ? node.op->shapes(inputs) : Shapes{};
    const auto is_known = [&](ValueId id) {
      return id == kNoValue || work_.is_constant(id) || phases_[id] == Phase::derived_constant;
    };
    const bool constant = !traits.random && std::ranges::all_of(node.inputs, is_known);
    if (traits.reads_only_shapes) return fold(node);
    if (constant && (!covered || is_cheap_to_fold(node, shapes))) {
      for (const ValueId id : node.inputs) evaluate_derived(id);
      return fold(node);
    }
    if (!covered) return append(std::move(node), Phase::eager);
    if (traits.has_decomposition && (constant || !keeps_whole_(work_, node)))
      return place_graph(node.op->decompose(inputs, work_.types(node.outputs)), node.inputs, node.origins);
    return append(std::move(node), constant ? Phase::derived_constant : Phase::segment, shapes);
  }

  // Makes constants of the values that the node's shape rule reads. False if one is not computed yet.
  bool settle_shape_inputs(const Node& node) {
    bool settled = true;
    for (const size_t i : node.op->traits().shape_inputs) {
      const ValueId id = i < node.inputs.size() ? node.inputs[i] : kNoValue;
      if (id == kNoValue || work_.is_constant(id)) continue;
      if (phases_[id] == Phase::input) {
        work_.values[id].known = to_host_(inputs_[id].tensor());
        result_.read_inputs.emplace_back(id, copy_of(work_.tensor(id)));
      }
      evaluate_derived(id);
      settled &= work_.is_constant(id);
    }
    return settled;
  }

  static Tensor copy_of(const Tensor& tensor) {  // The caller may reuse its buffer.
    Tensor copy(tensor.type(), tensor.shape());
    copy_elements(tensor, 0, copy, 0, tensor.size());
    return copy;
  }

  bool is_cheap_to_fold(const Node& node, const Shapes& shapes) const {
    const Traits& traits = node.op->traits();
    if (node.inputs.empty()) return true;
    if (!traits.has_shapes) return !traits.has_decomposition;
    const auto is_derived = [&](ValueId id) { return id != kNoValue && !work_.is_constant(id); };
    if (std::ranges::any_of(node.inputs, is_derived)) return false;
    return std::ranges::all_of(shapes, [](const Shape& shape) { return element_count(shape) <= kLargestFoldedTensor; });
  }

  ValueIds fold(const Node& node) {
    const Tensors results = run_reference(*node.op, work_.operands(node.inputs), work_.types(node.outputs));
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      work_.values[node.outputs[i]].known = results[i];
      phases_[node.outputs[i]] = Phase::input;
    }
    return node.outputs;
  }

  // Computes on the host, after all, a large constant that was left to the device.
  void evaluate_derived(ValueId wanted) {
    for (ValueIds pending{wanted}; !pending.empty();) {
      const ValueId id = pending.back();
      if (id == kNoValue || phases_[id] != Phase::derived_constant) {
        pending.pop_back();
        continue;
      }
      Node& node = derivations_[derivation_of_.at(id)];
      const size_t waiting = pending.size();
      for (const ValueId input : node.inputs)
        if (input != kNoValue && phases_[input] == Phase::derived_constant) pending.push_back(input);
      if (pending.size() > waiting) continue;
      fold(node);
      node.outputs.clear();
    }
  }

  // Weights that a loop body captures stay constants inside it.
  Node with_constant_captures(Node node) const {
    for (std::shared_ptr<const Graph>& subgraph : node.subgraphs) {
      auto copy = std::make_shared<Graph>(*subgraph);
      for (size_t i = 1; i <= node.captures; ++i) {
        const ValueId outer = node.inputs[node.inputs.size() - i];
        if (work_.is_constant(outer)) copy->values[copy->inputs[copy->inputs.size() - i]].known = work_.tensor(outer);
      }
      subgraph = std::move(copy);
    }
    return node;
  }

  ValueIds append(Node node, Phase phase, const Shapes& shapes = {}) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id == kNoValue) continue;
      phases_[id] = phase;
      if (!shapes.empty()) work_.values[id].known = Tensor::placeholder(work_.type(id).element, shapes.at(i));
      if (phase == Phase::derived_constant) derivation_of_[id] = derivations_.size();
    }
    std::vector<Node>& nodes = phase == Phase::derived_constant ? derivations_
                               : phase == Phase::segment        ? segment_
                               : phase == Phase::eager          ? eager_
                                                                : rest_;
    return nodes.emplace_back(std::move(node)).outputs;
  }

  // Derived constants are repeated in each stage that is planned, since they stop being constants when passed on.
  std::vector<Node> with_derivations(std::vector<Node> nodes, ValueIds wanted) const {
    for (const Node& node : nodes) wanted.insert(wanted.end(), node.inputs.begin(), node.inputs.end());
    std::set<size_t> needed;
    while (!wanted.empty()) {
      const ValueId id = wanted.back();
      wanted.pop_back();
      if (id == kNoValue || phases_[id] != Phase::derived_constant) continue;
      const size_t index = derivation_of_.at(id);
      if (needed.insert(index).second) std::ranges::copy(derivations_[index].inputs, std::back_inserter(wanted));
    }
    std::vector<Node> result;
    for (const size_t index : needed) result.push_back(derivations_[index]);
    std::ranges::move(nodes, std::back_inserter(result));
    return result;
  }

  // Cuts only where a segment is likely to end anyway: after control flow, a fallback, or a value that is read back.
  std::vector<std::vector<Node>> rest_in_parts() {
    std::vector<size_t> depths(work_.values.size());
    std::vector<bool> host;
    for (const ValueInfo& value : work_.values) host.push_back(value.is_constant());
    std::vector<std::vector<Node>> parts;
    for (Node& node : rest_) {
      const Traits& traits = node.op->traits();
      size_t depth = 0;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const ValueId id = node.inputs[i];
        if (id == kNoValue || phases_[id] != Phase::rest) continue;
        depth = std::max(depth, depths[id] + (!host[id] && std::ranges::count(traits.shape_inputs, i) > 0 ? 1 : 0));
      }
      const bool on_host = is_host_node(node, host);
      const bool ends_segment = traits.sized_by_data || runs_as_control(work_, node) || !device_.covers(work_, node);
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

  // Cuts the stages out from the last to the first, each giving what the later ones need.
  Specialization split(const ValueIds& outputs) {
    constexpr size_t kSegment = 0;
    constexpr size_t kEager = 1;
    std::vector<std::vector<Node>> stages = rest_in_parts();
    stages.insert(stages.begin(), std::move(eager_));
    stages.insert(stages.begin(), std::move(segment_));
    std::vector<size_t> makers(work_.values.size(), kSegment);
    for (size_t i = 0; i < stages.size(); ++i)
      for (const Node& node : stages[i])
        for (const ValueId id : node.outputs)
          if (id != kNoValue) makers[id] = i;
    std::vector<ValueIds> made(stages.size());
    const auto need = [&](const ValueIds& ids) {
      for (const ValueId id : ids)
        if (phases_[id] != Phase::input) made[makers[id]].push_back(id);
    };
    need(outputs);
    std::vector<Extract> extracts(stages.size());
    for (size_t i = stages.size(); i-- > 0;) {
      std::ranges::sort(made[i]);
      made[i].erase(std::unique(made[i].begin(), made[i].end()), made[i].end());
      if (i != kEager) stages[i] = with_derivations(std::move(stages[i]), made[i]);
      extracts[i] = extract(work_, std::move(stages[i]), made[i]);
      need(extracts[i].inputs);
    }

    std::unordered_map<ValueId, size_t> slots;
    size_t next_slot = inputs_.size();
    for (size_t i = 0; i < inputs_.size(); ++i) slots[static_cast<ValueId>(i)] = i;
    for (const ValueId id : outputs) {
      if (!work_.is_constant(id) || slots.contains(id)) continue;
      slots[id] = next_slot++;
      result_.constants.emplace_back(work_.tensor(id));
    }
    for (size_t i = 0; i < stages.size(); ++i) {
      if (made[i].empty()) continue;
      Stage& stage = i == kSegment ? result_.segment : i == kEager ? result_.eager : result_.rest.emplace_back();
      stage.graph = std::make_shared<Graph>(std::move(extracts[i].graph));
      for (const ValueId id : extracts[i].inputs) stage.inputs.push_back(slots.at(id));
      for (const ValueId id : made[i]) slots[id] = next_slot++;
    }
    for (const ValueId id : outputs) result_.outputs.push_back(slots.at(id));
    return std::move(result_);
  }

  const Values& inputs_;
  const Device& device_;
  std::function<Tensor(const Tensor&)> to_host_;
  KeepsWhole keeps_whole_;
  Graph work_;  // It has no nodes. The graph's inputs are its first values.
  std::vector<Phase> phases_;
  std::vector<Node> derivations_, segment_, eager_, rest_;
  std::unordered_map<ValueId, size_t> derivation_of_;
  Specialization result_;
};

}  // namespace

bool runs_as_control(const Graph& graph, const Node& node) {
  const Traits& traits = node.op->traits();
  return traits.is_control && !(traits.is_view && graph.type(node.inputs.at(0)).is_tensor());
}

Specialization specialize(const Graph& graph, const Values& inputs, const Device& device,
                          const std::function<Tensor(const Tensor&)>& to_host) {
  ensure(inputs.size() == graph.inputs.size(), "a graph was given the wrong number of inputs");
  return Specializer(inputs, device, to_host, std::bind_front(&Device::keeps_whole, &device)).run(graph);
}

Graph open_compositions(const Graph& segment, const Device& device, const KeepsWhole& keeps_whole) {
  Values inputs;
  for (const ValueId id : segment.inputs) inputs.emplace_back(segment.tensor(id));
  return Specializer(inputs, device, nullptr, keeps_whole).reopen(segment);
}

}  // namespace ortx
