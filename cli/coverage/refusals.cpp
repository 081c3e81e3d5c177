#include "cli/coverage/refusals.h"

#include "cli/inputs/guess_shapes.h"
#include "engine/sizes/trace.h"
#include "registry/coverage/dry_run.h"

namespace ortx::cli {
namespace {

using coverage::Attempt;
using coverage::Status;

// Values for what the file and --dim leave open.
struct Probe {
  Shapes shapes;
  int64_t stand_in;  // For sizes that depend on data.
};

// The sizes that `ortx run` guesses, in its order. Then multiples of them, which keep sums and strides valid, and ones.
std::vector<Probe> make_probes(const Model& model, const coverage::NamedSizes& given) {
  constexpr int64_t kLargeFactor = 61;
  InputSizes sizes(model);
  for (const auto& [name, size] : given) sizes.set_dimension(name, size);
  bool has_open_axes = false;
  for (size_t i = 0; i < model.inputs.size(); ++i) has_open_axes |= sizes.is_open(i);
  const std::vector<Shapes> guesses =
      sizes.guesses(has_open_axes ? find_uses(model) : std::vector<Uses>(model.inputs.size()));

  std::vector<Probe> probes;
  const auto add = [&](Shapes shapes, int64_t stand_in, const auto& resize) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::vector<Dimension> axes = sizes.settled_axes(i).value_or(std::vector<Dimension>{});
      for (size_t axis = 0; axis < axes.size(); ++axis)
        if (!axes[axis].size) shapes[i][axis] = resize(shapes[i][axis], axis);
    }
    probes.push_back({std::move(shapes), stand_in});
  };
  for (const int64_t factor : {int64_t{1}, int64_t{2}, kLargeFactor})
    for (const Shapes& guess : guesses)
      add(guess, factor, [&](int64_t size, size_t) { return checked_multiply(size, factor); });
  add(guesses.front(), 3, [](int64_t size, size_t axis) { return axis == 0 ? checked_multiply(size, 3) : size; });
  add(guesses.front(), 0, [](int64_t, size_t) { return 1; });
  return probes;
}

void run_probe(const Model& model, const Probe& probe, const std::function<void(const Attempt&)>& observe) {
  Values inputs;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Port& port = model.inputs[i];
    const bool is_known = port.shape && port.type.is_tensor() && port.type != Type{};
    inputs.push_back(is_known ? Tensor::placeholder(port.type.element, probe.shapes[i]) : Value{});
  }
  coverage::dry_run(*model.graph, std::move(inputs), probe.stand_in, observe);
}

// The operands of the first attempt, with a symbol for each size that another attempt has otherwise. Sizes that agree
// in every attempt share one. Empty if the attempts differ in more than sizes.
std::optional<Inputs> with_open_sizes(const std::vector<Attempt>& attempts, bool error_is_fixed) {
  std::map<Ints, Size> symbols;
  const auto generalise = [&](const Shapes& seen, bool is_made_up = false) {
    Shape sizes = seen.front();
    for (size_t k = 0; k < sizes.size(); ++k) {
      Ints values;
      for (const Shape& shape : seen) values.push_back(shape[k]);
      const auto [least, most] = std::ranges::minmax(values);
      if (least == most) continue;
      if (is_made_up) {
        sizes[k] = Trace::current().add_symbol("value", most, INT64_MIN);
        continue;
      }
      // The attempts cover 1, which broadcasts.
      if (!symbols.contains(values))
        symbols[values] = Trace::current().add_symbol("open", most, least < 0 || most < 2 ? least : 2);
      sizes[k] = symbols[values];
    }
    return sizes;
  };

  Tensors operands = attempts.front().operands.all();
  for (size_t i = 0; i < operands.size(); ++i) {
    Tensor& operand = operands[i];
    Shapes shapes;
    bool is_constant = true;
    for (const Attempt& attempt : attempts) {
      const Tensor& other = attempt.operands.all()[i];
      if (other.rank() != operand.rank()) return std::nullopt;
      shapes.push_back(other.shape());
      is_constant = is_constant && operand.on_host() && other.on_host() &&
                    (operand.bytes() == other.bytes() || identical(operand, other));
    }
    if (is_constant || operand.type() == DType::undefined) continue;
    if (std::ranges::count(attempts.front().node.op->traits().shape_inputs, i) == 0) {
      operand = Tensor::placeholder(operand.type(), generalise(shapes));
      continue;
    }
    if (std::ranges::count(shapes, shapes.front()) != std::ssize(shapes)) return std::nullopt;
    // Reals, such as Resize's scales, cannot be traced. An error that is about them quotes them, and so changes.
    if (!is_integer(operand.type())) {
      if (attempts.front().made_up_values && error_is_fixed) continue;
      return std::nullopt;
    }
    Shapes elements;
    for (const Attempt& attempt : attempts) elements.push_back(attempt.operands[i].sizes());
    operand = Tensor::traced(operand.type(), operand.shape(), generalise(elements, attempts.front().made_up_values));
  }
  return operands;
}

// Whether the node's rule refuses without having looked at any size that changed between the attempts.
bool refuses_any_size(const std::vector<Attempt>& attempts, bool error_is_fixed) {
  const Attempt& first = attempts.front();
  const Operator& op = *first.node.op;
  if (first.operands.size() == 0) return false;
  Trace trace;
  const Trace::Scope scope(trace);
  try {
    const std::optional<Inputs> operands = with_open_sizes(attempts, error_is_fixed);
    if (operands && op.traits().has_shapes) op.shapes(*operands);
    if (operands && op.traits().has_decomposition) op.decompose(*operands, first.graph.types(first.node.outputs));
  } catch (const Error&) {
    return trace.explain().empty();
  }
  return false;
}

std::string without_digits(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

// One attempt from each probe that reached the node, unless one of them let it run.
struct Suspect {
  std::vector<Attempt> attempts;
  Ints stand_ins;  // That of each attempt's probe. The guesses share one, and may agree on a size by chance.
  bool is_cleared = false;

  // Errors quote the sizes at fault, so one that never changes is not about those that did. An error in other words is
  // a second fault, such as a window that is wider than an input of size 1.
  bool has_fixed_error() const {
    const std::string& first = attempts.front().error;
    bool recurs = false;
    for (size_t i = 1; i < attempts.size(); ++i) {
      const std::string& error = attempts[i].error;
      if (error != first && without_digits(error) == without_digits(first)) return false;
      recurs |= error == first && stand_ins[i] != stand_ins.front();
    }
    return recurs;
  }
  bool is_certain() const {
    const bool has_varied = std::ranges::count(stand_ins, stand_ins.front()) < std::ssize(stand_ins);
    const bool is_fixed = has_fixed_error();
    return has_varied && ((!attempts.front().made_up_values && is_fixed) || refuses_any_size(attempts, is_fixed));
  }
};

std::map<const Origin*, Suspect> find_suspects(const Model& model, const std::vector<Probe>& probes) {
  std::map<const Origin*, Suspect> suspects;
  for (const Probe& probe : probes) {
    std::vector<const Origin*> reached;
    std::map<const Origin*, Attempt> refused;
    run_probe(model, probe, [&](const Attempt& attempt) {
      reached.push_back(attempt.node.origins.front().get());
      if (!attempt.error.empty()) refused.try_emplace(reached.back(), attempt);
    });
    if (refused.empty() && suspects.empty()) break;

    for (const Origin* node : reached) suspects[node].is_cleared |= !refused.contains(node);
    for (const auto& [node, attempt] : refused) {
      suspects[node].attempts.push_back(attempt);
      suspects[node].stand_ins.push_back(probe.stand_in);
    }
  }
  std::erase_if(suspects, [](const auto& entry) { return entry.second.is_cleared; });
  return suspects;
}

// The nodes whose operands may have another rank, or be other tensors, at sizes that no probe tried: those after
// control flow, and after a Squeeze of whichever axes are 1.
void add_nodes_after_branching(const Graph& graph, std::vector<bool> varies, std::set<const Origin*>& found) {
  for (const Node& node : graph.nodes) {
    const Origin& origin = *node.origins.front();
    const auto input_varies = [&](ValueId id) { return id != kNoValue && varies[id]; };
    const bool follows = std::ranges::any_of(node.inputs, input_varies);
    if (follows) found.insert(&origin);
    for (const auto& subgraph : node.subgraphs) {
      std::vector<bool> inner(subgraph->values.size());
      for (const ValueId id : subgraph->inputs) inner[id] = follows;
      add_nodes_after_branching(*subgraph, std::move(inner), found);
    }
    const bool branches =
        !node.subgraphs.empty() || (origin.op == "Squeeze" && node.inputs.size() == 1 && origin.attributes.empty());
    for (const ValueId id : node.outputs)
      if (id != kNoValue) varies[id] = follows || branches;
  }
}

}  // namespace

void mark_refused(const Refusals& refusals, coverage::Assessment& assessment) {
  std::set<const Origin*> callers;
  for (coverage::Placement& node : assessment.nodes) {
    const auto refusal = refusals.find(node.node.get());
    if (refusal == refusals.end()) continue;
    for (coverage::Fix& fix : assessment.fixes)
      if (!node.is_gap() || std::erase(fix.nodes, node.node->name) > 0) ++fix.gaps_left;
    node.status = Status::unsupported;
    node.cause = coverage::Cause::shape;
    node.why = refusal->second;
    node.doubt.clear();
    for (auto caller = node.node->caller; caller; caller = caller->caller) callers.insert(caller.get());
  }
  for (coverage::Placement& node : assessment.nodes)
    if (callers.contains(node.node.get())) node.status = Status::unsupported;
  if (!refusals.empty()) std::erase_if(assessment.fixes, [](const coverage::Fix& fix) { return fix.nodes.empty(); });
}

void add_refusals(const Model& model, const coverage::NamedSizes& sizes, coverage::Assessment& assessment) try {
  const Graph& graph = *model.graph;
  const std::vector<Probe> probes = make_probes(model, sizes);
  const std::map<const Origin*, Suspect> suspects = find_suspects(model, probes);
  if (suspects.empty()) return;
  std::set<const Origin*> after_branching;
  if (std::ranges::count(probes, probes.front().shapes, &Probe::shapes) < std::ssize(probes))
    add_nodes_after_branching(graph, std::vector<bool>(graph.values.size()), after_branching);

  Refusals certain;
  Refusals likely;
  for (const auto& [node, suspect] : suspects) {
    const Attempt& first = suspect.attempts.front();
    // A branch is often meant for other sizes than the rest, so one that is refused at a few is not worth a doubt.
    if (!after_branching.contains(node) && suspect.is_certain())
      certain[node] = first.error;
    else if (!first.made_up_values && &first.graph == &graph)
      likely[node] = fmt::format("every size that was tried is refused, such as: {}", first.error);
  }
  mark_refused(certain, assessment);
  for (coverage::Placement& node : assessment.nodes)
    if (const auto doubt = likely.find(node.node.get()); doubt != likely.end()) node.doubt = doubt->second;
} catch (const ModelError& error) {
  assessment.refusal = error.what();  // The inputs themselves have more elements than can be counted.
}

}  // namespace ortx::cli
