#include "engine/plan/specialize.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/graph/extract.h"
#include "engine/graph/infer_shapes.h"
#include "engine/graph/reference.h"
#include "engine/plan/placement.h"
#include "engine/plan/shape_arithmetic.h"
#include "engine/sizes/trace.h"

namespace ortx {
namespace {

// A larger constant is left to the device, which computes it once and shares it between plans.
constexpr int64_t kLargestFoldedTensor = 1 << 16;
constexpr int64_t kLeastTracedSize = 2;

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type(), tensor.shape());
  copy_elements(tensor, 0, copy, 0, tensor.size());
  return copy;
}

// Goes through the graph once, and for each node folds it or says when it can run.
class Specializer : Placement {
 public:
  Specializer(const Values& inputs, const Device& device, const FetchInput& fetch, OpenSizes sizes)
      : inputs_(inputs), device_(device), fetch_(fetch), traces_(sizes == OpenSizes::traced) {}

  Specialization run(const Graph& graph) {
    for (size_t i = 0; i < inputs_.size(); ++i)
      work.inputs.push_back(add_input(graph.values.at(graph.inputs[i]), inputs_[i]));
    for (size_t i = 0; i < inputs_.size(); ++i)
      if (graph.values[graph.inputs[i]].holds_sizes && !work.has_values(work.inputs[i])) read_input(work.inputs[i]);
    trace_.blame([] { return "the inputs"; });

    const ValueIds outputs = place_graph(graph, work.inputs, {});
    for (ValueId id = 0; id < std::ssize(work.values); ++id) refresh(id);
    cut_into_stages(std::move(*this), outputs, device_, result_);
    return std::move(result_);
  }

 private:
  ValueId add_value(Type type, std::optional<Tensor> known, Phase phase) {
    phases.push_back(phase);
    return work.add_value(type, std::move(known));
  }

  ValueId add_input(const ValueInfo& declared, const Value& given) {
    Shape& shape = result_.input_shapes.emplace_back();
    if (declared.is_constant()) return add_value(declared.type, declared.known, Phase::input);
    if (!declared.type.is_tensor()) return add_value(declared.type, std::nullopt, Phase::input);
    const Tensor& tensor = given.tensor();
    if (tensor.type() != declared.type.element)
      throw ModelError("input \"{}\" must be {}, but is {}", declared.name, declared.type, tensor.type());

    shape = tensor.shape();
    for (size_t axis = 0; axis < shape.size() && traces_; ++axis) {
      const Dimension dimension =
          shape.size() == declared.declared_axes.size() ? declared.declared_axes[axis] : Dimension{};
      if (dimension.size || shape[axis] < kLeastTracedSize) continue;
      shape[axis] =
          trace_.add_symbol(dimension.name.empty() ? fmt::format("{}[{}]", declared.name, axis) : dimension.name,
                            shape[axis], kLeastTracedSize);
      // Axes of one name should be equal. The comparison makes them one size, if they are.
      if (!dimension.name.empty())
        std::ignore = named_sizes_.try_emplace(dimension.name, shape[axis]).first->second == shape[axis];
    }
    return add_value(declared.type, Tensor::placeholder(tensor.type(), shape), Phase::input);
  }

  // Makes an input's values known. Counts and sizes are traced, and anything else has to be the same for every request.
  void read_input(ValueId id) {
    Tensor values = copy_of(fetch_(id));  // The caller may reuse its buffer.
    std::ignore = work.shape(id) == values.shape();
    if (traces_ && can_be_traced(values) && (is_integer(values.type()) || is_float(values.type()))) {
      Shape elements = values.sizes();
      const int64_t least = is_float(values.type()) ? INT64_MIN : kLeastTracedSize;
      for (Size& element : elements)
        if (element >= least) element = trace_.add_symbol(fmt::format("input{}", id), element, least);
      values = Tensor::traced(values.type(), values.shape(), elements);
    }
    work.values[id].known = values;
    result_.read_inputs.emplace_back(id, values);
  }

  // Later conditions may have made a value's sizes simpler, or fixed them.
  void refresh(ValueId id) {
    if (id == kNoValue || !work.values[id].known) return;
    Tensor& known = *work.values[id].known;
    if (known.is_traced())
      known = Tensor::traced(known.type(), known.shape(), known.sizes());
    else if (known.size().is_traced())
      known = Tensor::placeholder(known.type(), known.shape());
  }

  // Places each node of the graph. Nodes that have no origin of their own get `origins`.
  ValueIds place_graph(const Graph& graph, std::span<const ValueId> inputs, const Origins& origins) {
    ValueIds ours(graph.values.size(), kNoValue);
    for (size_t i = 0; i < inputs.size(); ++i)
      if (graph.inputs[i] != kNoValue) ours[graph.inputs[i]] = inputs[i];
    const auto translate = [&](ValueIds ids) {
      for (ValueId& id : ids) {
        if (id == kNoValue) continue;
        if (ours[id] == kNoValue && graph.has_values(id))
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
      trace_.blame([&] {
        return original.origins.empty() && !origins.empty() ? describe(*origins.front()) : describe(original);
      });
      for (size_t i = 0; i < original.outputs.size(); ++i)
        if (original.outputs[i] != kNoValue) ours[original.outputs[i]] = outputs.at(i);
    }
    return translate(graph.outputs);
  }

  ValueIds place(Node node) {
    const Traits& traits = node.op->traits();
    const bool control = runs_as_control(work, node);
    const bool has_values = settle_shape_inputs(node, control);
    if (control) {
      if (const auto chosen = node.op->chosen_subgraph(work.operands(std::span(node.inputs).first(node.own_inputs()))))
        return place_graph(*node.subgraphs.at(*chosen), std::span(node.inputs).last(node.captures), {});
    }

    Phase phase = Phase::input;
    for (const ValueId id : node.inputs)
      if (id != kNoValue) phase = std::max(phase, phases[id]);
    // A branch waits for its condition, so that it can be inlined.
    if (phase == Phase::rest || (control && !has_values)) return append(std::move(node), Phase::rest);
    if (control) return append(with_known_captures(std::move(node)), Phase::eager);
    const bool covered = device_.covers(work, node).ok;
    if (phase == Phase::eager || !has_values) return append(std::move(node), covered ? Phase::rest : Phase::eager);

    const Inputs inputs = work.operands(node.inputs);
    const Shapes shapes = traits.has_shapes ? infer_shapes(node.op, inputs) : Shapes{};
    const auto is_known = [&](ValueId id) {
      return id == kNoValue || work.has_values(id) || phases[id] == Phase::derived;
    };
    const bool known = !traits.random && std::ranges::all_of(node.inputs, is_known);
    if (traits.reads_only_shapes) return set_results(node, trace_node(work, node).value());
    if (known && try_to_fold(node, shapes, covered)) return node.outputs;

    if (!covered) return append(std::move(node), Phase::eager);
    if (traits.has_decomposition) return place_with_decomposition(std::move(node), inputs);
    return append(std::move(node), known ? Phase::derived : Phase::segment, shapes);
  }

  // Makes known the values that the node's shape rule reads. False if one is not computed yet.
  bool settle_shape_inputs(const Node& node, bool pins) {
    bool settled = true;
    for (const size_t i : node.op->traits().shape_inputs) {
      const ValueId id = i < node.inputs.size() ? node.inputs[i] : kNoValue;
      if (id == kNoValue) continue;
      if (phases[id] == Phase::input && !work.has_values(id)) read_input(id);
      evaluate_derived(id);
      settled &= work.has_values(id);
      if (pins && work.has_values(id)) work.values[id].known = work.tensor(id).pinned();
    }
    for (const ValueId id : node.inputs) refresh(id);
    return settled;
  }

  // For a node that needs only constants and sizes. If it is not folded, the device computes it.
  bool try_to_fold(const Node& node, const Shapes& shapes, bool covered) {
    const Traits& traits = node.op->traits();
    const auto all_inputs = [&](const auto& test) {
      return std::ranges::all_of(node.inputs, [&](ValueId id) { return id == kNoValue || test(id); });
    };
    if (all_inputs([&](ValueId id) { return work.is_constant(id); })) {
      const auto is_small = [](const Shape& shape) { return element_count(shape) <= kLargestFoldedTensor; };
      const bool cheap =
          node.inputs.empty() || (traits.has_shapes ? std::ranges::all_of(shapes, is_small) && !widens_weights(node)
                                                    : !traits.has_decomposition);
      if (cheap || !covered) fold(node);
      return cheap || !covered;
    }
    if (traits.has_shapes &&
        all_inputs([&](ValueId id) { return work.has_values(id) && can_be_traced(work.tensor(id)); }) &&
        fold_sizes(node, shapes))
      return true;
    if (covered && (traits.has_shapes || traits.has_decomposition)) return false;
    for (const ValueId id : node.inputs) evaluate_derived(id);
    fold(node);
    return true;
  }

  // Folding would hide 8-bit weights from the passes, which can keep them in 8 bits.
  bool widens_weights(const Node& node) const {
    if (node.inputs[0] == kNoValue || node.outputs[0] == kNoValue) return false;
    const Tensor& source = work.tensor(node.inputs[0]);
    return source.rank() >= 2 && bits_of(source.type()) == 8 && source.type() != DType::boolean &&
           kFloatTypes.contains(work.type(node.outputs[0]).element);
  }

  // False unless the results are small, and of shapes that do not change.
  bool fold_sizes(const Node& node, const Shapes& shapes) {
    ValueIds wanted;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id == kNoValue) continue;
      work.values[id].known = Tensor::placeholder(work.type(id).element, shapes.at(i));
      if (!can_be_traced(work.tensor(id))) return false;
      wanted.push_back(id);
    }
    if (const std::optional<Tensors> results = trace_node(work, node))
      set_results(node, *results);
    else
      set_results({.outputs = wanted}, trace_with_reference(work, {node}, wanted));
    return true;
  }

  // By the reference, now. Any size that it depends on is pinned.
  void fold(const Node& node) {
    Tensors inputs = work.operands(node.inputs).all();
    for (Tensor& input : inputs) input = input.pinned();
    set_results(node, run_reference(*node.op, inputs, work.types(node.outputs)));
  }

  ValueIds set_results(const Node& node, const Tensors& results) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      work.values[node.outputs[i]].known = results.at(i);
      phases[node.outputs[i]] = Phase::input;
    }
    return node.outputs;
  }

  // Computes on the host, after all, a value that was left to the device.
  void evaluate_derived(ValueId id) {
    if (id == kNoValue || phases[id] != Phase::derived) return;
    std::vector<Node> nodes = derivations_for({id});
    const auto reads_sizes = [&](const Node& node) {
      return std::ranges::any_of(node.inputs,
                                 [&](ValueId input) { return work.has_values(input) && !work.is_constant(input); });
    };
    if (can_be_traced(work.tensor(id)) && std::ranges::any_of(nodes, reads_sizes)) {
      const Tensors results = trace_with_reference(work, std::move(nodes), {id});
      std::ranges::replace(derivations[derivation_of.at(id)].outputs, id, kNoValue);
      set_results({.outputs = {id}}, results);
      return;
    }
    for (const Node& node : nodes) fold(node);
  }

  // The node stays whole, with its decomposition as its body, so that a kernel can still claim it. That takes a body
  // that lies wholly in the segment; any other takes the node's place.
  ValueIds place_with_decomposition(Node node, const Inputs& inputs) {
    const auto first_value = static_cast<ValueId>(work.values.size());
    const size_t first_node = segment.size();
    const size_t nodes_elsewhere = eager.size() + rest.size();
    ValueIds results = place_graph(node.op->decompose(inputs, work.types(node.outputs)), node.inputs, node.origins);

    std::set<ValueId> distinct;
    const auto is_made_here = [&](ValueId id) {
      return id == kNoValue || (id >= first_value && phases[id] == Phase::segment && distinct.insert(id).second);
    };
    if (eager.size() + rest.size() > nodes_elsewhere || !std::ranges::all_of(results, is_made_here)) return results;

    const auto body_begin = segment.begin() + static_cast<ptrdiff_t>(first_node);
    Extract body =
        extract(work, {std::make_move_iterator(body_begin), std::make_move_iterator(segment.end())}, results);
    segment.resize(first_node);
    node.outputs = results;
    node.inputs.insert(node.inputs.end(), body.inputs.begin(), body.inputs.end());
    node.captures = body.inputs.size();
    node.subgraphs = {std::make_shared<const Graph>(std::move(body.graph))};
    segment.push_back(std::move(node));
    return results;
  }

  // Weights that a loop body captures stay constants inside it, and sizes stay sizes.
  Node with_known_captures(Node node) const {
    for (std::shared_ptr<const Graph>& subgraph : node.subgraphs) {
      auto copy = std::make_shared<Graph>(*subgraph);
      for (size_t i = 1; i <= node.captures; ++i) {
        const ValueId outer = node.inputs[node.inputs.size() - i];
        ValueInfo& inner = copy->values[copy->inputs[copy->inputs.size() - i]];
        if (work.is_constant(outer))
          inner.known = work.tensor(outer);
        else
          inner.holds_sizes = work.has_values(outer);
      }
      subgraph = std::move(copy);
    }
    return node;
  }

  ValueIds append(Node node, Phase phase, const Shapes& shapes = {}) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id == kNoValue) continue;
      phases[id] = phase;
      if (!shapes.empty()) work.values[id].known = Tensor::placeholder(work.type(id).element, shapes.at(i));
      if (phase == Phase::derived) derivation_of[id] = derivations.size();
    }
    std::vector<Node>& nodes = phase == Phase::derived   ? derivations
                               : phase == Phase::segment ? segment
                               : phase == Phase::eager   ? eager
                                                         : rest;
    return nodes.emplace_back(std::move(node)).outputs;
  }

  const Values& inputs_;
  const Device& device_;
  const FetchInput& fetch_;
  bool traces_;
  Trace& trace_ = Trace::current();
  std::map<std::string, Size> named_sizes_;
  Specialization result_;
};

}  // namespace

bool runs_as_control(const Graph& graph, const Node& node) {
  const Traits& traits = node.op->traits();
  return traits.is_control && !(traits.is_view && graph.type(node.inputs.at(0)).is_tensor());
}

Specialization specialize(const Graph& graph, const Values& inputs, const Device& device, const FetchInput& fetch,
                          OpenSizes sizes) {
  ensure(inputs.size() == graph.inputs.size(), "a graph was given the wrong number of inputs");
  return Specializer(inputs, device, fetch, sizes).run(graph);
}

}  // namespace ortx
