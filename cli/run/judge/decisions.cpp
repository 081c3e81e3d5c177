#include "cli/run/judge/decisions.h"

#include <algorithm>
#include <cmath>

#include "cli/run/judge/near_ties.h"
#include "engine/check/rounding_noise.h"
#include "engine/check/scales.h"
#include "engine/check/summary.h"
#include "engine/graph/interpret.h"
#include "engine/graph/reference.h"
#include "registry/op.h"
#include "session/input_uses.h"

namespace ortx::cli {
namespace {

enum class Kind : uint8_t {
  none,
  // These are monotonic, element by element. The device shows its results, which must lie between those for an operand
  // at the two ends of its tolerance. Showing the operand instead would undo their fusion.
  threshold,
  quantiser,
  // For these, the device shows its operands, which must match. The reference then decides from those.
  ranking,
  quantising_product,
};

struct Decision {
  Kind kind = Kind::none;
  std::vector<size_t> operands;  // The inputs whose rounding can change it.

  bool shows_operands() const { return kind >= Kind::ranking; }
};

Decision decision_of(const Graph& graph, const Node& node) {
  if (!node.op || node.outputs.empty()) return {};
  const std::string_view op = operator_name(node);
  std::vector<size_t> floats;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    if (kFloatTypes.contains(graph.type(node.inputs[i]).element)) floats.push_back(i);
  if (floats.empty()) return {};
  const bool reads_floats = floats.front() == 0;
  const DType result = graph.type(node.outputs.front()).element;

  if (is_one_of(op, {"QuantizeLinear", "DynamicQuantizeLinear", "QGemm"}) || op.starts_with("QLinear"))
    return {Kind::quantiser, {reads_floats ? 0 : floats.back()}};  // The last is the scale of the result.
  if (!reads_floats) return {};
  if (is_one_of(op, {"Round", "Floor", "Ceil", "Sign", "ThresholdedRelu", "Shrink"}) ||
      (is_one_of(op, {"Cast", "CastLike"}) && (kIntegerTypes | kNarrowTypes).contains(result)))
    return {Kind::threshold, {0}};
  if (is_one_of(op, {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"})) return {Kind::threshold, floats};
  if (is_one_of(op, {"TopK", "ArgMax", "ArgMin", "Hardmax"}) || (op == "MaxPool" && node.outputs.size() > 1))
    return {Kind::ranking, {0}};
  if (op == "NonMaxSuppression") return {Kind::ranking, {0, 1}};
  if (op.starts_with("DynamicQuantize")) return {Kind::quantising_product, {0}};
  return {};
}

// An operand that no arithmetic has touched is the same on both sides. A quantiser also has a division of its own.
Decision open_decision_of(const Graph& graph, const Node& node, const std::vector<DType>& arithmetic) {
  Decision decision = decision_of(graph, node);
  if (decision.kind == Kind::quantiser) return decision;
  std::erase_if(decision.operands, [&](size_t i) { return arithmetic[node.inputs[i]] == DType::undefined; });
  return decision.operands.empty() ? Decision{} : decision;
}

void add_hidden_decisions(const Graph& graph, const Node& node, Dependence& dependence) {
  dependence.hidden |= decision_of(graph, node).kind == Kind::quantising_product;
  for (const auto& subgraph : node.subgraphs)
    for (const Node& inner : subgraph->nodes) {
      const Kind kind = decision_of(*subgraph, inner).kind;
      dependence.hidden |= kind != Kind::none;
      dependence.ranks |= kind == Kind::ranking;
      add_hidden_decisions(*subgraph, inner, dependence);
    }
}

// Each element at one end of its tolerance.
Tensor shifted(const Tensor& tensor, const Tolerance& tolerance, double direction) {
  const Scales scales(tensor, with_kinds(tolerance, Kinds::by_size));
  Doubles values = tensor.to<double>();
  for (int64_t i = 0; i < std::ssize(values); ++i)
    if (double& value = values[i]; std::isfinite(value))
      value += direction * (tolerance.rtol * std::abs(value) + tolerance.rms_share * scales.of(i, value));
  return Tensor::of(tensor.type(), tensor.shape(), values);
}

Verdict lies_between(const Tensor& actual, const Tensor& one_end, const Tensor& other_end) {
  if (actual.shape() != one_end.shape()) return no("found {}, expected {}", describe(actual), describe(one_end));
  const Doubles found = actual.to<double>();
  const Doubles ones = one_end.to<double>();
  const Doubles others = other_end.to<double>();
  int64_t outside = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [low, high] = std::pair(std::fmin(ones[i], others[i]), std::fmax(ones[i], others[i]));
    const bool fits = std::isnan(found[i]) ? std::isnan(ones[i] + others[i]) : low <= found[i] && found[i] <= high;
    outside += fits ? 0 : 1;
  }
  return outside == 0 ? yes() : no("{} of its {} results are off by more than rounding", outside, found.size());
}

// One decision, as the reference reaches it.
struct Crossing {
  const Graph& graph;
  const Node& node;
  const Decision& decision;
  const std::vector<DType>& arithmetic;
  const Values& inputs;

  Tolerance tolerance(size_t input) const {
    const ValueId id = node.inputs[input];
    return tolerance_of(coarser(arithmetic[id], arithmetic_of(graph.type(id).element, Precision::model)));
  }

  // The second operand of a comparison moves against the first.
  Values inputs_at_end(double direction) const {
    Values moved = inputs;
    for (const size_t i : decision.operands)
      moved[i] = shifted(inputs[i].tensor(), tolerance(i), i == 0 ? direction : -direction);
    return moved;
  }

  Verdict check_results(const Values& actual) const {
    if (operator_name(node) == "DynamicQuantizeLinear") return check_dynamic_codes(actual);
    const auto at_end = [&](double direction) { return run_reference(graph, node, inputs_at_end(direction))[0]; };
    return lies_between(actual[0].tensor(), at_end(-1).tensor(), at_end(1).tensor());
  }

  // The scale and the zero point follow the operand's range, so the codes are judged under the device's own.
  Verdict check_dynamic_codes(const Values& actual) const {
    constexpr double kSteps = 255;
    const Tensor& x = inputs[0].tensor();
    const Tensors own = run_reference(*node.op, Tensors{x}, {DType::u8, DType::f32, DType::u8});
    const auto result = [&](size_t i) {
      return i < actual.size() && actual[i].is_tensor() ? actual[i].tensor() : own[i];
    };
    if (const Comparison scale = compare_values(result(1), own[1], tolerance(0)); !scale.ok())
      return no("in its scale, {}", describe(scale));

    const double unrounded = -std::min(summarize(x).min, 0.0) / result(1).item<double>();
    if (std::abs(result(2).item<double>() - unrounded) > 0.5 + kSteps * tolerance(0).rtol)
      return no("its zero point is {}, but should be {}", result(2).item<double>(), own[2].item<double>());

    const OpPtr quantise = bind_newest("QuantizeLinear", {}, 3);
    const auto at_end = [&](double direction) {
      const Tensors operands{shifted(x, tolerance(0), direction), result(1), result(2)};
      return run_reference(*quantise, operands, {DType::u8}).front();
    };
    return lies_between(result(0), at_end(-1), at_end(1));
  }

  Verdict check_operands(const Values& actual) const {
    for (const size_t i : decision.operands) {
      const Comparison comparison = compare_values(actual[i], inputs[i], with_kinds(tolerance(i), Kinds::by_size));
      if (!comparison.ok()) return no("in what it reads, {}", describe(comparison));
    }

    const std::optional<RankingNode> ranking = as_ranking(node);
    if (!ranking) return yes();
    const auto indices = [&](const Values& operands) { return run_reference(graph, node, operands)[ranking->indices]; };
    const Ties ties =
        count_ties(indices(actual).tensor(), indices(inputs).tensor(), inputs[0].tensor(), ranking->axis, tolerance(0));
    return ties.near == ties.differing ? yes() : no("{}", describe(ties));
  }
};

// Moves each element up or down by a share of itself.
struct Nudge {
  static constexpr std::string_view kName = "Nudge";
  double change;
  uint64_t seed;

  Types types(const Types& inputs) const { return {inputs[0]}; }
  Shapes shapes(const Inputs& inputs) const { return {inputs.shape(0)}; }
  Tensors evaluate(const Inputs& inputs) const { return {perturbed(inputs[0], change, seed)}; }
};

// Puts `op` between a value and the node that reads it, and gives its result.
ValueId add_before(Graph& graph, const Node& reader, OpPtr op, ValueId input) {
  const ValueId result = graph.add_value(graph.type(input));
  graph.nodes.push_back(
      {.op = std::move(op), .inputs = {input}, .outputs = {result}, .origins = reader.origins, .derived = true});
  return result;
}

Graph with_nudges(const Graph& graph, Precision precision, int sign, DType outer) {
  constexpr double kRoundings = 4;  // In units of one kernel's, for the kernels since the last decision.
  const std::vector<DType> arithmetic = coarsest_arithmetic(graph, precision);
  Graph nudged{.values = graph.values, .inputs = graph.inputs, .outputs = graph.outputs};
  for (Node node : graph.nodes) {
    const bool is_inner = outer != DType::undefined;
    const Decision decision = is_inner ? decision_of(graph, node) : open_decision_of(graph, node, arithmetic);
    for (const size_t i : decision.operands) {
      const ValueId id = node.inputs[i];
      const DType own = arithmetic_of(graph.type(id).element, Precision::model);
      const double change = sign * kRoundings * step_roundoff(coarser(coarser(arithmetic[id], outer), own));
      node.inputs[i] = add_before(nudged, node, make_op(Nudge{.change = change, .seed = nudged.nodes.size()}), id);
    }

    DType inherited = coarser(outer, DType::f64);
    for (const ValueId id : node.subgraphs.empty() ? ValueIds{} : node.inputs)
      if (id != kNoValue) inherited = coarser(inherited, arithmetic[id]);
    for (auto& subgraph : node.subgraphs)
      subgraph = std::make_shared<Graph>(with_nudges(*subgraph, precision, sign, inherited));
    nudged.nodes.push_back(std::move(node));
  }
  return nudged;
}

}  // namespace

Decisions::Decisions(Graph graph, Precision precision) : graph_(std::move(graph)), precision_(precision) {
  remove_dead_nodes(graph_);
  arithmetic_ = coarsest_arithmetic(graph_, precision);
  dependence_.resize(graph_.values.size());
  exposed_ = {.values = graph_.values, .inputs = graph_.inputs, .outputs = graph_.outputs};

  for (const Node& node : graph_.nodes) {
    const Decision decision = open_decision_of(graph_, node, arithmetic_);
    Dependence dependence{.visible = decision.kind != Kind::none, .ranks = decision.kind == Kind::ranking};
    add_hidden_decisions(graph_, node, dependence);
    for (const ValueId id : node.inputs)
      if (id != kNoValue)
        dependence = {.visible = dependence.visible || dependence_[id].visible,
                      .hidden = dependence.hidden || dependence_[id].hidden,
                      .ranks = dependence.ranks || dependence_[id].ranks};

    // An output is never stored in a lowered precision. Its negative shows an operand, and leaves it as it was stored.
    if (decision.shows_operands())
      for (const size_t i : decision.operands)
        exposed_.outputs.push_back(add_before(exposed_, node, bind_newest("Neg"), node.inputs[i]));
    exposed_.nodes.push_back(node);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      dependence_[id] = dependence;
      if (decision.kind != Kind::none && !decision.shows_operands()) exposed_.outputs.push_back(id);
    }
  }
}

Followed Decisions::follow(const Values& inputs, const Values& exposed_results) const {
  const OpPtr negate = bind_newest("Neg");
  auto shown = exposed_results.begin() + std::ssize(graph_.outputs);
  Strings faults{""};
  std::vector<size_t> fault_of(graph_.values.size());

  const auto run_node = [&](const Node& node, const Values& node_inputs) {
    const Decision decision = open_decision_of(graph_, node, arithmetic_);
    const Crossing crossing{graph_, node, decision, arithmetic_, node_inputs};
    size_t fault = 0;
    for (const ValueId id : node.inputs)
      if (id != kNoValue && fault == 0) fault = fault_of[id];

    Verdict verdict;
    Values operands = node_inputs;
    Values results;
    if (decision.shows_operands()) {
      for (const size_t i : decision.operands) {
        const Tensor& negative = (shown++)->tensor();
        operands[i] = run_reference(*negate, Tensors{negative}, {negative.type()}).front();
      }
      if (fault == 0) verdict = crossing.check_operands(operands);
    } else if (decision.kind != Kind::none) {
      for (const ValueId id : node.outputs) results.push_back(id == kNoValue ? Value{} : *shown++);
      if (fault == 0) verdict = crossing.check_results(results);
    }

    if (!verdict) {
      fault = faults.size();
      faults.push_back(fmt::format("at {}, {}", describe(node), verdict.reason));
    }
    for (const ValueId id : node.outputs)
      if (id != kNoValue) fault_of[id] = fault;
    if (fault != 0) return run_reference(graph_, node, node_inputs);
    return results.empty() ? run_reference(graph_, node, operands) : results;
  };

  Followed followed{.outputs = interpret(graph_, inputs, run_node)};
  for (const ValueId id : graph_.outputs) followed.faults.push_back(faults[fault_of[id]]);
  return followed;
}

Graph Decisions::nudged(int sign) const { return with_nudges(graph_, precision_, sign, DType::undefined); }

}  // namespace ortx::cli
