#include "engine/plan/specialize.h"

#include <algorithm>
#include <unordered_map>

#include "engine/graph/extract.h"
#include "engine/graph/host_values.h"
#include "engine/graph/reference.h"

namespace ortx {
namespace {

// A larger constant is left to the device, which computes it once and shares it between plans.
constexpr int64_t kLargestFoldedTensor = 1 << 16;

// When a value exists.
enum class Phase : uint8_t { input, derived_constant, segment, eager, rest };

class Specializer {
 public:
  Specializer(const Values& inputs, const Device& device, const std::function<Tensor(const Tensor&)>& to_host)
      : inputs_(inputs), device_(device), to_host_(to_host) {}

  Specialization run(const Graph& graph) {
    ValueIds inputs;
    for (size_t i = 0; i < inputs_.size(); ++i)
      inputs.push_back(add_input(graph.values.at(graph.inputs[i]), inputs_[i]));
    return split(place_graph(graph, inputs, {}));
  }

 private:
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
    if (traits.is_composed)
      return place_graph(node.op->compose(inputs, work_.types(node.outputs)), node.inputs, node.origins);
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
    if (!traits.has_shapes) return !traits.is_composed;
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

  // Cuts the stages out from the last to the first, each giving what the later ones need.
  Specialization split(const ValueIds& outputs) {
    // Derived constants are repeated in each stage that is planned, since they stop being constants when passed on.
    rest_.insert(rest_.begin(), derivations_.begin(), derivations_.end());
    segment_.insert(segment_.begin(), derivations_.begin(), derivations_.end());
    ValueIds needed = outputs;
    const auto cut = [&](std::vector<Node>& nodes, Phase first, Phase last) {
      ValueIds made;
      for (const ValueId id : needed)
        if (phases_[id] >= first && phases_[id] <= last) made.push_back(id);
      std::ranges::sort(made);
      made.erase(std::unique(made.begin(), made.end()), made.end());
      Extract part = extract(work_, std::move(nodes), made);
      needed.insert(needed.end(), part.inputs.begin(), part.inputs.end());
      return std::pair(std::move(part), made);
    };
    auto rest = cut(rest_, Phase::rest, Phase::rest);
    auto eager = cut(eager_, Phase::eager, Phase::eager);
    auto segment = cut(segment_, Phase::derived_constant, Phase::segment);

    std::unordered_map<ValueId, size_t> slots;
    size_t next_slot = inputs_.size();
    for (size_t i = 0; i < inputs_.size(); ++i) slots[static_cast<ValueId>(i)] = i;
    for (const ValueId id : outputs) {
      if (!work_.is_constant(id) || slots.contains(id)) continue;
      slots[id] = next_slot++;
      result_.constants.emplace_back(work_.tensor(id));
    }
    const auto stage_of = [&](std::pair<Extract, ValueIds>& part) {
      Stage stage;
      if (part.second.empty()) return stage;
      stage.graph = std::make_shared<Graph>(std::move(part.first.graph));
      for (const ValueId id : part.first.inputs) stage.inputs.push_back(slots.at(id));
      for (const ValueId id : part.second) slots[id] = next_slot++;
      return stage;
    };
    result_.segment = stage_of(segment);
    result_.eager = stage_of(eager);
    result_.rest = stage_of(rest);
    for (const ValueId id : outputs) result_.outputs.push_back(slots.at(id));
    return std::move(result_);
  }

  const Values& inputs_;
  const Device& device_;
  const std::function<Tensor(const Tensor&)>& to_host_;
  Graph work_;  // Only values; the graph's inputs come first.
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
  return Specializer(inputs, device, to_host).run(graph);
}

}  // namespace ortx
