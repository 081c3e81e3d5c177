// If, Loop, Scan and SequenceMap.
#include <algorithm>

#include "engine/graph/reference.h"
#include "engine/support/limits.h"
#include "registry/ops/helpers/leading_axis.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"

namespace ortx {
namespace {

bool agree(Type a, Type b) { return a.element == b.element && a.sequence == b.sequence; }

int64_t read_number(const Value& value, Runner& runner) { return runner.to_host(value.tensor()).item<int64_t>(); }

void require_tensors(std::span<const Type> types, std::string_view what) {
  for (const Type& type : types)
    if (!type.is_tensor()) throw ModelError("{} must be tensors, but one is {}", what, type);
}

// A body's results are the next values of the `carried` ones, and then a row of each scan output.
void check_carried(std::span<const Type> carried, std::span<const Type> results) {
  if (results.size() < carried.size())
    throw ModelError("the body must give {} carried values, but gives {}", carried.size(), results.size());
  for (size_t i = 0; i < carried.size(); ++i)
    if (!agree(carried[i], results[i]))
      throw ModelError("carried value {} starts as {}, but the body gives {}", i, carried[i], results[i]);
  require_tensors(results.subspan(carried.size()), "scan outputs");
}

// Gives shapes to the node's outputs where its rules can tell them, and values to its small constant ones.
void settle_outputs(Graph& graph, const Node& node) {
  constexpr int64_t kLargestFolded = 1024;
  if (!node.op || !node.op->traits().has_shapes || !inputs_are_settled(graph, node)) return;
  const Inputs inputs = graph.operands(node.inputs);
  const Shapes shapes = node.op->shapes(inputs);
  const auto is_known = [&](ValueId id) { return id == kNoValue || graph.is_constant(id); };
  const bool folds = !node.op->traits().random && element_count(shapes.at(0)) <= kLargestFolded &&
                     (node.op->traits().reads_only_shapes || std::ranges::all_of(node.inputs, is_known));
  const Tensors values = folds ? run_reference(*node.op, inputs, graph.types(node.outputs)) : Tensors{};
  for (size_t i = 0; i < node.outputs.size(); ++i)
    if (const ValueId id = node.outputs[i]; id != kNoValue)
      graph.values[id].known = folds ? values[i] : Tensor::placeholder(graph.type(id).element, shapes.at(i));
}

// What a body that never ran stacks up for each of its outputs: `leading` axes, one of them empty, and then the shape
// that a row would have had, if the shapes of the body's inputs tell it.
Tensors stacks_without_rows(Values inputs, const Shape& leading, const Runner& runner) {
  Graph body = runner.subgraph(0);
  inputs.insert(inputs.end(), runner.captures().begin(), runner.captures().end());
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i].is_tensor() && !body.is_constant(body.inputs[i]))
      body.values[body.inputs[i]].known = Tensor::placeholder(inputs[i].tensor().type(), inputs[i].tensor().shape());
  for (const Node& node : body.nodes) {
    try {
      settle_outputs(body, node);
    } catch (const ModelError&) {
      continue;  // A node that would have failed is no fault of a body that never ran.
    }
  }
  Tensors stacks;
  for (const ValueId id : body.outputs) {
    Shape shape = leading;
    if (body.has_shape(id)) shape.insert(shape.end(), body.shape(id).begin(), body.shape(id).end());
    stacks.emplace_back(body.type(id).element, shape);
  }
  return stacks;
}

struct If {
  static constexpr std::string_view kName = "If";

  static If bind(Attributes& attributes, int) {
    for (const std::string& branch : subgraph_names()) attributes.require<GraphAttribute>(branch);
    return {};
  }
  static Traits traits() { return {.shape_inputs = {0}}; }
  static Strings subgraph_names() { return {"then_branch", "else_branch"}; }
  static Types types(const Types&, const std::vector<Types>& branches) {
    Types result = branches[0];
    if (!std::ranges::equal(result, branches[1], agree))
      throw ModelError("then_branch gives {}, but else_branch gives {}", result, branches[1]);
    for (size_t i = 0; i < result.size(); ++i) result[i].optional |= branches[1][i].optional;
    return result;
  }
  static std::optional<size_t> chosen_subgraph(const Inputs& inputs) {
    if (!inputs.has(0) || !inputs[0].on_host()) return std::nullopt;
    return inputs[0].item<int64_t>() != 0 ? 0 : 1;
  }
  static Values run(const Values& inputs, Runner& runner) {
    return runner.run_subgraph(read_number(inputs.at(0), runner) != 0 ? 0 : 1, {});
  }
};

// Whether a Loop's body, once entered, always asks for another iteration.
bool always_continues(const Graph& body) {
  ValueId condition = body.outputs[0];
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (!node->op || node->outputs != ValueIds{condition}) continue;
    const auto* pointwise = node->op->as<Pointwise>();
    if (node->op->as<Identity>() || (pointwise && pointwise->to == DType::boolean)) condition = node->inputs[0];
  }
  if (body.is_constant(condition)) return body.tensor(condition).item<double>() != 0;
  return condition == body.inputs[1];
}

struct Loop {
  static constexpr std::string_view kName = "Loop";
  static constexpr size_t kFirstCarried = 2;  // After the trip count, or the counter, and the condition.

  static Loop bind(Attributes& attributes, int) {
    attributes.require<GraphAttribute>("body");
    return {};
  }
  static Strings subgraph_names() { return {"body"}; }
  static Types subgraph_input_types(size_t, Types inputs) {
    inputs.resize(std::max(inputs.size(), kFirstCarried));
    inputs[0] = DType::i64;
    inputs[1] = DType::boolean;
    return inputs;
  }
  static Types types(const Types& inputs, const std::vector<Types>& bodies) {
    const Types& results = bodies[0];
    if (results.empty() || results[0] != Type(DType::boolean))
      throw ModelError("the body's first output must be the bool condition, but its outputs are {}", results);
    check_carried(std::span(inputs).subspan(std::min(inputs.size(), kFirstCarried)), std::span(results).subspan(1));
    return {results.begin() + 1, results.end()};
  }

  static Values run(Values state, Runner& runner) {
    state.resize(std::max(state.size(), kFirstCarried));
    const bool counted = !state[0].is_none();
    const int64_t trips = counted ? read_number(state[0], runner) : INT64_MAX;
    // A loop with a trip count and no condition ignores the one that its body gives.
    const bool may_stop = !(counted && state[1].is_none()) && !always_continues(runner.subgraph(0));
    if (state[1].is_none()) state[1] = Tensor::scalar(DType::boolean, 1);

    const size_t first_scan = state.size() - 1;  // Among the body's outputs.
    std::vector<RowStack> scans(runner.subgraph(0).outputs.size() - first_scan);
    int64_t trip = 0;
    for (; trip < trips; ++trip) {
      if ((trip == 0 || may_stop) && read_number(state[1], runner) == 0) break;
      if ((may_stop ? trip : trips - 1) >= limits().loop_iterations)
        throw ModelError("the loop does not end within the limit of {} iterations (--max-loop-iterations)",
                         limits().loop_iterations);
      state[0] = Tensor::of(DType::i64, {}, Ints{trip});
      Values results = runner.run_subgraph(0, state);
      std::move(results.begin(), results.begin() + std::ssize(state) - 1, state.begin() + 1);
      for (size_t i = 0; i < scans.size(); ++i) scans[i].push(results[first_scan + i].tensor(), runner);
    }

    state[0] = Tensor(DType::i64, {});
    const Tensors empty = trip == 0 && !scans.empty() ? stacks_without_rows(state, {0}, runner) : Tensors{};
    state.erase(state.begin(), state.begin() + kFirstCarried);
    for (size_t i = 0; i < scans.size(); ++i)
      state.emplace_back(trip == 0 ? empty[first_scan + i] : scans[i].finish(runner));
    return state;
  }
};

// One entry for each of `count` tensors.
Ints bind_per_tensor(Attributes& attributes, std::string_view name, size_t count) {
  Ints values = attributes.get<Ints>(name, Ints(count));
  if (values.size() != count) throw ModelError("{} is {}, but must have {} entries", name, describe(values), count);
  return values;
}

Ints bind_directions(Attributes& attributes, std::string_view name, size_t count) {
  Ints directions = bind_per_tensor(attributes, name, count);
  if (std::ranges::any_of(directions, [](int64_t d) { return d != 0 && d != 1; }))
    throw ModelError("{} is {}, but each entry must be 0 or 1", name, describe(directions));
  return directions;
}

// The size that all the tensors have along `axis`.
int64_t common_size(std::span<const Tensor> tensors, int64_t axis) {
  const int64_t size = rows_along(tensors[0].shape(), axis).length;
  for (const Tensor& tensor : tensors)
    if (rows_along(tensor.shape(), axis).length != size)
      throw ModelError("cannot scan {} and {} together: sizes {} and {} differ", describe(tensors[0]), describe(tensor),
                       size, tensor.shape()[axis]);
  return size;
}

Tensor placeholder_row(const Tensor& tensor) {
  return Tensor::placeholder(tensor.type(), {tensor.shape().begin() + 1, tensor.shape().end()});
}

struct Scan {
  static constexpr std::string_view kName = "Scan";
  bool batched;  // In version 8, every operand starts with a batch axis, and sequence_lens is the first input.
  size_t state_count = 0;
  Ints input_directions;
  std::vector<AxisMover> input_axes;
  std::vector<AxisMover> output_axes;

  static Scan bind(Attributes& attributes, int version) {
    Scan op{.batched = version < 9};
    const auto operands = static_cast<int64_t>(attributes.input_count()) - (op.batched ? 1 : 0);
    const auto scanned = attributes.require<int64_t>("num_scan_inputs");
    if (scanned < 1 || scanned > operands)
      throw ModelError("num_scan_inputs is {}, but must be from 1 to {}", scanned, operands);
    op.state_count = operands - scanned;
    const size_t results = std::max(attributes.require<GraphAttribute>("body").output_count, op.state_count);
    op.input_directions = bind_directions(attributes, op.batched ? "directions" : "scan_input_directions", scanned);
    for (const int64_t axis : bind_per_tensor(attributes, "scan_input_axes", scanned)) op.input_axes.emplace_back(axis);
    const Ints axes = bind_per_tensor(attributes, "scan_output_axes", results - op.state_count);
    const Ints directions = bind_directions(attributes, "scan_output_directions", axes.size());
    for (size_t i = 0; i < axes.size(); ++i) op.output_axes.emplace_back(axes[i], directions[i] != 0);
    return op;
  }
  static Strings subgraph_names() { return {"body"}; }
  Types subgraph_input_types(size_t, const Types& inputs) const {
    return {inputs.begin() + (batched ? 1 : 0), inputs.end()};
  }
  Types types(const Types& inputs, const std::vector<Types>& bodies) const {
    check_carried(std::span(inputs).subspan(batched ? 1 : 0, state_count), bodies[0]);
    return bodies[0];
  }

  Values run(const Values& inputs, Runner& runner) const {
    Tensors operands;
    for (size_t i = batched ? 1 : 0; i < inputs.size(); ++i) operands.push_back(inputs[i].tensor());
    if (batched) return run_batch(operands, inputs[0], runner);

    const std::span<Tensor> scanned = std::span(operands).subspan(state_count);
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i] = input_axes[i].to_front(scanned[i], runner);
    Tensors results = scan(operands, common_size(scanned, 0), runner);
    for (size_t i = 0; i < output_axes.size(); ++i) {
      Tensor& stack = results[state_count + i];
      if (stack.shape() != Shape{0}) stack = output_axes[i].from_front(stack, runner);
    }
    return {results.begin(), results.end()};
  }

  // Over the first `length` rows of the scanned operands. Each scan output is stacked along its first axis.
  Tensors scan(const Tensors& operands, int64_t length, Runner& runner) const {
    Values arguments(operands.begin(), operands.end());
    if (length == 0) {
      for (size_t i = state_count; i < operands.size(); ++i) arguments[i] = placeholder_row(operands[i]);
      Tensors results = stacks_without_rows(arguments, {0}, runner);
      std::copy_n(operands.begin(), state_count, results.begin());
      return results;
    }
    std::vector<RowStack> stacks(output_axes.size());
    for (int64_t step = 0; step < length; ++step) {
      for (size_t i = state_count; i < operands.size(); ++i)
        arguments[i] = take_row(operands[i], input_directions[i - state_count] != 0 ? length - 1 - step : step, runner);
      const Values results = runner.run_subgraph(0, arguments);
      std::copy_n(results.begin(), state_count, arguments.begin());
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(results[state_count + i].tensor(), runner);
    }
    Tensors results;
    for (size_t i = 0; i < state_count; ++i) results.push_back(arguments[i].tensor());
    for (RowStack& stack : stacks) results.push_back(stack.finish(runner));
    return results;
  }

  Values run_batch(const Tensors& operands, const Value& given_lengths, Runner& runner) const {
    const int64_t batch = common_size(operands, 0);
    const int64_t steps = common_size(std::span(operands).subspan(state_count), 1);
    const Ints lengths =
        given_lengths.is_none() ? Ints(batch, steps) : runner.to_host(given_lengths.tensor()).to<int64_t>();
    if (std::ssize(lengths) != batch || std::ranges::any_of(lengths, [&](int64_t n) { return n < 0 || n > steps; }))
      throw ModelError("sequence_lens is {}, but must be {} lengths from 0 to {}", describe(lengths), batch, steps);

    std::vector<Tensors> entries(state_count + output_axes.size());
    for (int64_t entry = 0; entry < std::max<int64_t>(batch, 1); ++entry) {
      Tensors rows;
      for (const Tensor& operand : operands)
        rows.push_back(batch == 0 ? placeholder_row(operand) : take_row(operand, entry, runner));
      const Tensors results = scan(rows, batch == 0 ? 0 : lengths[entry], runner);
      for (size_t i = 0; i < entries.size(); ++i) entries[i].push_back(results[i]);
    }
    Values results;
    for (size_t i = 0; i < entries.size(); ++i)
      results.emplace_back(i >= state_count ? stack_padded(entries[i], batch, steps, runner)
                           : batch == 0     ? operands[i]
                                            : runner.stack(entries[i]));
    return results;
  }

  // As [batch, steps, ...], with zeros after the rows of a shorter entry.
  static Tensor stack_padded(const Tensors& entries, int64_t batch, int64_t steps, Runner& runner) {
    const Tensor& longest = *std::ranges::max_element(entries, {}, [](const Tensor& t) { return t.shape()[0]; });
    Shape shape = placeholder_row(longest).shape();
    const Tensor zeros(longest.type(), shape);
    shape.insert(shape.begin(), {batch, steps});
    if (element_count(shape) == 0) return {longest.type(), shape};
    RowStack rows;
    for (const Tensor& entry : entries)
      for (int64_t step = 0; step < steps; ++step)
        rows.push(step < entry.shape()[0] ? take_row(entry, step, runner) : zeros, runner);
    return rows.finish(runner).reshaped(shape);
  }
};

struct SequenceMap {
  static constexpr std::string_view kName = "SequenceMap";

  static SequenceMap bind(Attributes& attributes, int) {
    attributes.require<GraphAttribute>("body");
    return {};
  }
  static Strings subgraph_names() { return {"body"}; }
  static Types subgraph_input_types(size_t, Types inputs) {
    for (Type& type : inputs) type.sequence = false;
    return inputs;
  }
  static Types types(const Types&, const std::vector<Types>& bodies) {
    Types results = bodies[0];
    require_tensors(results, "the body's outputs");
    for (Type& type : results) type.sequence = true;
    return results;
  }
  static Values run(const Values& inputs, Runner& runner) {
    const size_t length = inputs.at(0).sequence().size();
    for (const Value& input : inputs)
      if (input.is_sequence() && input.sequence().size() != length)
        throw ModelError("the sequences must be equally long, but have {} and {} tensors", length,
                         input.sequence().size());
    std::vector<Tensors> mapped(runner.subgraph(0).outputs.size());
    for (size_t position = 0; position < length; ++position) {
      Values arguments;
      for (const Value& input : inputs) arguments.push_back(input.is_sequence() ? input.sequence()[position] : input);
      const Values results = runner.run_subgraph(0, std::move(arguments));
      for (size_t i = 0; i < mapped.size(); ++i) mapped[i].push_back(results[i].tensor());
    }
    Values results;
    for (Tensors& tensors : mapped) results.push_back(Value::sequence_of(std::move(tensors)));
    return results;
  }
};

}  // namespace

ORTX_OP(If, "If", {1, 11, 13, 16, 19, 21, 23, 24, 25});
ORTX_OP(Loop, "Loop", {1, 11, 13, 16, 19, 21, 23, 24, 25});
ORTX_OP(Scan, "Scan", {8, 9, 11, 16, 19, 21, 23, 24, 25});
ORTX_OP(SequenceMap, "SequenceMap", {17});

}  // namespace ortx
