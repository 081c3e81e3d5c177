#include "registry/coverage/dry_run.h"

#include "engine/graph/interpret.h"
#include "engine/graph/reference.h"
#include "engine/plan/specialize.h"
#include "registry/coverage/shapes.h"

namespace ortx::coverage {
namespace {

constexpr int64_t kMostRepeatedNodes = 20000;  // In the later iterations of all loops together.
// In elements. Zeros that are never read cost nothing, so what is picked from may be larger than the result.
constexpr int64_t kLargestRehearsed = 1 << 16;
constexpr int64_t kLargestRehearsedSource = 1 << 24;
constexpr int64_t kMostMadeUpValues = 64;

struct NeedsValues : std::exception {};

// Control operators slice a device's tensors without reading them, which they cannot do with a placeholder.
Value as_value(const Tensor& tensor) {
  if (tensor.type() == DType::undefined) return {};
  return tensor.on_host() ? tensor : Tensor(tensor.type(), tensor.shape(), nullptr, Place::device);
}

Values as_values(const Tensors& tensors) {
  Values values;
  std::ranges::transform(tensors, std::back_inserter(values), as_value);
  return values;
}

bool are_known(std::span<const ValueId> ids, std::span<const Value> values) {
  for (size_t i = 0; i < ids.size(); ++i)
    if (ids[i] != kNoValue && values[i].is_none()) return false;
  return true;
}

Inputs operands_of(const Values& values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(value.is_none() ? Tensor{} : value.tensor());
  return tensors;
}

// Some checks are the reference's alone: those of an operator with no shape rule, and those of constant indices. Zeros
// can stand in for the data, but not for integers that say what to do with it.
void rehearse(const Operator& op, const Inputs& inputs, const Types& types, const Tensors& results) {
  bool is_called_for = !op.traits().has_shapes;
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!inputs.has(i) || !is_integer(inputs[i].type())) continue;
    if (!inputs[i].on_host()) return;
    is_called_for |= std::ranges::count(op.traits().shape_inputs, i) == 0;
  }
  const auto fit = [](const Tensors& tensors, int64_t limit) {
    return std::ranges::all_of(tensors, [&](const Tensor& tensor) { return tensor.size() <= limit; });
  };
  const bool picks = op.name().starts_with("Gather");
  if (!is_called_for || !fit(results, kLargestRehearsed) ||
      !fit(inputs.all(), picks ? kLargestRehearsedSource : kLargestRehearsed))
    return;

  Tensors zeroed = inputs.all();
  for (Tensor& input : zeroed)
    if (input.type() != DType::undefined && !input.on_host()) input = Tensor(input.type(), input.shape());
  run_reference(op, zeroed, types);
}

class DryRun {
 public:
  DryRun(int64_t stand_in, const std::function<void(const Attempt&)>& observe)
      : stand_in_(stand_in), observe_(observe) {}

  Values walk(const Graph& graph, Values inputs, bool reports) {
    return interpret(graph, std::move(inputs),
                     [&](const Node& node, const Values& values) { return attempt(graph, node, values, reports); });
  }

 private:
  class ShapeRunner;

  Values attempt(const Graph& graph, const Node& node, const Values& inputs, bool reports) {
    const auto is_typed = [&](ValueId id) { return id == kNoValue || graph.type(id) != Type{}; };
    if (!node.op || !std::ranges::all_of(node.outputs, is_typed)) return {};
    if (!are_known(std::span(node.inputs).first(node.own_inputs()), inputs)) {
      visit_subgraphs(node, inputs, reports);
      return {};
    }

    Attempt attempt{graph, node};
    Values outputs;
    try {
      if (runs_as_control(graph, node)) {
        outputs = run_control(node, inputs, reports);
      } else {
        attempt.operands = operands_of(inputs);
        attempt.made_up_values = make_up_values(*node.op, attempt.operands);
        outputs = as_values(apply(*node.op, attempt.operands, graph.types(node.outputs)));
      }
    } catch (const NeedsValues&) {
      return {};
    } catch (const MachineError&) {
      return {};  // Too large for this machine, which says nothing of another.
    } catch (const Error& error) {
      attempt.error = error.what();
    }
    if (reports) observe_(attempt);
    outputs.resize(attempt.made_up_values ? 0 : node.outputs.size());
    return outputs;
  }

  // Nothing is known of their own inputs, but what they capture may be enough for some of their nodes.
  void visit_subgraphs(const Node& node, const Values& inputs, bool reports) {
    for (const auto& subgraph : node.subgraphs) {
      Values arguments(subgraph->inputs.size() - node.captures);
      std::ranges::copy(std::span(inputs).last(node.captures), std::back_inserter(arguments));
      walk(*subgraph, std::move(arguments), reports);
    }
  }

  // Counts up from the stand-in, in each input that the shape rule reads and that has no values. False if there is
  // none.
  bool make_up_values(const Operator& op, Inputs& inputs) const {
    bool made_up = false;
    for (const size_t i : op.traits().shape_inputs) {
      if (!inputs.has(i) || inputs[i].on_host()) continue;
      if (inputs[i].size() > kMostMadeUpValues || inputs[i].type() == DType::string) throw NeedsValues();
      Ints values(inputs[i].size());
      std::iota(values.begin(), values.end(), stand_in_);
      inputs[i] = Tensor::of(inputs[i].type(), inputs.shape(i), values);
      made_up = true;
    }
    return made_up;
  }

  // The GPU runs an operator's decomposition and the checker its reference, so either may refuse.
  Tensors apply(const Operator& op, const Inputs& inputs, const Types& types) {
    const Traits& traits = op.traits();
    Tensors results = traits.has_shapes ? results_by_shape_rule(op, inputs, types) : Tensors(types.size());
    if (std::ranges::any_of(results, &Tensor::on_host)) return results;
    if (!traits.has_decomposition) {
      rehearse(op, inputs, types, results);
      return results;
    }

    const Graph parts = op.decompose(inputs, types);
    const Values outputs = interpret(parts, as_values(inputs.all()), [&](const Node& part, const Values& values) {
      Inputs operands = operands_of(values);
      if (!are_known(part.inputs, values) || (make_up_values(*part.op, operands) && !traits.sized_by_data))
        return Values{};
      Values made = as_values(apply(*part.op, operands, parts.types(part.outputs)));
      made.resize(part.outputs.size());
      return made;
    });
    return traits.has_shapes ? results : operands_of(outputs).all();
  }

  Values run_control(const Node& node, const Values& inputs, bool reports);

  int64_t stand_in_;
  const std::function<void(const Attempt&)>& observe_;
  int64_t repeated_nodes_ = 0;
};

// Lets a control operator run on shapes. A condition or a trip count that only a real run has is guessed: the first
// `ones` of them are 1, and the rest 0.
class DryRun::ShapeRunner final : public Runner {
 public:
  ShapeRunner(DryRun& run, const Node& node, std::span<const Value> captures, bool reports, int ones)
      : run_(run), node_(node), captures_(captures), reports_(reports), ones_(ones) {}

  bool has_guessed() const { return has_guessed_; }

  Values run_subgraph(size_t index, Values inputs) override {
    const Graph& graph = subgraph(index);
    const bool repeats = std::exchange(has_run_, true);
    if (repeats) run_.repeated_nodes_ += std::ssize(graph.nodes) + 1;
    if (repeats && run_.repeated_nodes_ > kMostRepeatedNodes) throw NeedsValues();
    inputs.insert(inputs.end(), captures_.begin(), captures_.end());
    Values outputs = run_.walk(graph, std::move(inputs), reports_ && !(repeats && has_guessed_));
    if (std::ranges::any_of(outputs, &Value::is_none)) throw NeedsValues();
    return outputs;
  }
  const Graph& subgraph(size_t index) const override { return *node_.subgraphs.at(index); }
  std::span<const Value> captures() const override { return captures_; }
  Tensor to_host(const Tensor& tensor) override {
    if (tensor.on_host()) return tensor;
    if (node_.subgraphs.empty() || !(is_integer(tensor.type()) || tensor.type() == DType::boolean)) throw NeedsValues();
    if (tensor.size() > kMostMadeUpValues) throw NeedsValues();
    has_guessed_ |= tensor.size() > 0;
    return Tensor::of(tensor.type(), tensor.shape(), Ints(tensor.size(), ones_-- > 0 ? 1 : 0));
  }
  Tensor stack(const Tensors& parts) override {
    return {parts.front().type(), stacked_shape(parts), nullptr, Place::device};
  }
  Tensors apply(const OpPtr& op, const Tensors& inputs, size_t output_count) override {
    Types types;
    for (const Tensor& input : inputs) types.emplace_back(input.type());
    types = op->types(types, {});
    types.resize(output_count);
    return operands_of(as_values(run_.apply(*op, inputs, types))).all();
  }

 private:
  DryRun& run_;
  const Node& node_;
  std::span<const Value> captures_;
  bool reports_;
  int ones_;
  bool has_run_ = false;
  bool has_guessed_ = false;
};

// After a guess the node runs again with the opposite one. Only what both runs agree on is known.
Values DryRun::run_control(const Node& node, const Values& inputs, bool reports) {
  constexpr int kOnesToEnterLoop = 2;  // Its trip count and its condition.
  const auto own = std::span(inputs).first(node.own_inputs());
  std::array<Values, 2> outputs;
  Strings errors;
  for (const int ones : {kOnesToEnterLoop, 0}) {
    ShapeRunner runner(*this, node, std::span(inputs).last(node.captures), reports, ones);
    Values& results = outputs.at(ones > 0 ? 0 : 1);
    try {
      results = node.op->run({own.begin(), own.end()}, runner);
    } catch (const NeedsValues&) {
      if (!runner.has_guessed()) throw;
    } catch (const ModelError& error) {
      if (!runner.has_guessed() || std::ranges::count(errors, error.what()) > 0) throw;
      errors.emplace_back(error.what());
    }
    if (!runner.has_guessed()) return results;
  }

  Values agreed(std::min(outputs[0].size(), outputs[1].size()));
  for (size_t i = 0; i < agreed.size(); ++i) {
    const Value& a = outputs[0][i];
    const Value& b = outputs[1][i];
    if (a.is_tensor() && b.is_tensor() && a.tensor().shape() == b.tensor().shape())
      agreed[i] = as_value(Tensor::placeholder(a.tensor().type(), a.tensor().shape()));
  }
  return agreed;
}

}  // namespace

void dry_run(const Graph& graph, Values inputs, int64_t stand_in, const std::function<void(const Attempt&)>& observe) {
  for (Value& input : inputs)
    if (input.is_tensor()) input = as_value(input.tensor());
  DryRun(stand_in, observe).walk(graph, std::move(inputs), true);
}

}  // namespace ortx::coverage
