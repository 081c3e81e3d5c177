#include "engine/check/rounding_noise.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/check/summary.h"
#include "engine/graph/interpret.h"
#include "engine/graph/reference.h"
#include "engine/support/log.h"
#include "engine/support/parallel.h"
#include "engine/values/small_float.h"

namespace ortx {
namespace {

constexpr int64_t kBlock = 1 << 16;
// The rounding of the weights moves every sample of a batch alike. So one draw may be all that is known of a column's
// noise, and by chance be small.
constexpr int kMostDraws = 4;

// Sizes and exponents pass through floats unrounded, and moving them would change what is computed.
bool holds_settings(const Value& value) {
  constexpr int64_t kMostSettings = 8;
  if (!value.is_tensor() || !is_float(value.tensor().type()) || value.tensor().size() > kMostSettings) return false;
  return std::ranges::all_of(value.tensor().to<double>(), [](double x) { return 2 * x == std::round(2 * x); });
}

bool is_discrete(const Type& type) { return (kRealTypes - kFloatTypes).contains(type.element); }

// Whether the node turns floats into indices, codes or flags.
bool decides(const Graph& graph, const Node& node) {
  const auto is_real = [](const Type& type) { return kFloatTypes.contains(type.element); };
  return !node.op->traits().reads_only_shapes && node.subgraphs.empty() &&
         std::ranges::any_of(graph.types(node.inputs), is_real) &&
         std::ranges::any_of(graph.types(node.outputs), is_discrete);
}

// The top bit of a multiplicative hash.
bool toss(uint64_t key, uint64_t seed) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const uint64_t once = (key + seed * kGoldenRatio) * kGoldenRatio;
  return (once ^ once >> 32) * kGoldenRatio >> 63 == 0;
}

// `key_of(index, value)` decides which way an element moves.
template <class Key>
Tensor moved_by_key(const Tensor& tensor, double change, uint64_t seed, const Key& key_of) {
  const double largest = is_half(tensor.type())        ? largest_finite(tensor.type())
                         : tensor.type() == DType::f32 ? std::numeric_limits<float>::max()
                                                       : std::numeric_limits<double>::max();
  Tensor result(tensor.type(), tensor.shape());
  parallel_for(tensor.size(), kBlock, [&](int64_t first, int64_t end) {
    Doubles block(end - first);
    tensor.read<double>(first, block);
    for (int64_t i = first; i < end; ++i) {
      double& value = block[i - first];
      const double moved = value * (toss(key_of(i, value), seed) ? 1 + change : 1 - change);
      if (std::abs(moved) <= largest) value = moved;
    }
    result.write<double>(first, block);
  });
  return result;
}

// Applies a function to each pair of elements. Nothing unless both values are floats of one shape.
template <class Function>
Value combined(const Value& first, const Value& second, const Function& function) {
  if (first.is_sequence() && second.is_sequence() && first.sequence().size() == second.sequence().size()) {
    Tensors items;
    for (size_t i = 0; i < second.sequence().size(); ++i) {
      const Value item = combined(first.sequence()[i], second.sequence()[i], function);
      if (item.is_none()) return {};
      items.push_back(item.tensor());
    }
    return Value::sequence_of(std::move(items));
  }
  if (!first.is_tensor() || !second.is_tensor()) return {};
  const Tensor a = as_real(first.tensor());
  const Tensor b = as_real(second.tensor());
  if (!is_float(b.type()) || a.shape() != b.shape()) return {};

  Tensor result(b.type() == DType::f64 ? DType::f64 : DType::f32, b.shape());
  parallel_for(b.size(), kBlock, [&](int64_t start, int64_t end) {
    Doubles of_a(end - start);
    Doubles of_b(end - start);
    a.read<double>(start, of_a);
    b.read<double>(start, of_b);
    std::ranges::transform(of_a, of_b, of_a.begin(), function);
    result.write<double>(start, of_a);
  });
  return result;
}

}  // namespace

Tensor perturbed(const Tensor& tensor, double change, uint64_t seed) {
  return moved_by_key(tensor, change, seed, [](int64_t index, double) { return index; });
}

Tensors perturbed(const Operator& op, Tensors inputs, DType rounding, uint64_t seed, int roundings) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& tensor = inputs[i];
    if (!kFloatTypes.contains(tensor.type()) || std::ranges::count(op.traits().shape_inputs, i) > 0) continue;
    // A scale moves less than what it divides, or the two moves could cancel.
    const double share = i > 0 && tensor.size() == 1 ? 0.5 : 1;
    const double change = std::max(share * step_roundoff(rounding), 2 * unit_roundoff(tensor.type()));
    // Equal values round alike, so their order stays a kernel's duty.
    tensor = moved_by_key(tensor, roundings * change, seed * inputs.size() + i,
                          [](int64_t, double value) { return std::rotl(std::bit_cast<uint64_t>(value), 32); });
  }
  return inputs;
}

Value difference(const Value& moved, const Value& value) {
  return combined(moved, value, [](double to, double from) { return std::isfinite(to - from) ? to - from : 0; });
}

NoiseAwareComparer::NoiseAwareComparer(const Graph& graph, Values inputs, Precision precision, Values outputs)
    : graph_(graph), inputs_(std::move(inputs)), precision_(precision), outputs_(std::move(outputs)) {}

Comparison NoiseAwareComparer::compare(size_t output, const Value& actual, const Value& expected,
                                       const Tolerance& tolerance) {
  Comparison comparison = compare_values(actual, expected, tolerance);
  if (comparison.ok() || !compare_values(actual, expected, with_kinds(tolerance, Kinds::none)).ok()) return comparison;
  if (draws_ > 0) comparison = compare_values(actual, expected, tolerance, noise_[output]);
  while (!comparison.ok() && draws_ < kMostDraws) {
    draw_noise();
    comparison = compare_values(actual, expected, tolerance, noise_[output]);
  }
  return comparison;
}

void NoiseAwareComparer::draw_noise() {
  const Values draw = measure();
  const double share = 1.0 / ++draws_;
  noise_.resize(draw.size());
  const auto update = [&](double rms, double next) {
    return std::hypot(std::sqrt(1 - share) * rms, std::sqrt(share) * next);
  };
  for (size_t i = 0; i < draw.size(); ++i)
    if (!draw[i].is_none()) noise_[i] = noise_[i].is_none() ? draw[i] : combined(noise_[i], draw[i], update);
}

Values NoiseAwareComparer::measure() {
  log_info("measuring how far rounding moves the outputs");
  const std::vector<DType> arithmetic = coarsest_arithmetic(graph_, precision_);
  const auto run_moved = [&](const Node& node, Values inputs) {
    DType rounding = DType::undefined;
    for (const ValueId id : node.outputs)
      if (id != kNoValue) rounding = coarser(rounding, arithmetic[id]);
    if (rounding == DType::undefined || node.op->traits().is_view) return run_reference(graph_, node, inputs);

    Tensors tensors;
    for (const Value& input : inputs)
      tensors.push_back(input.is_tensor() && !holds_settings(input) ? as_real(input.tensor()) : Tensor{});
    tensors = perturbed(*node.op, std::move(tensors), rounding, ++seed_);
    for (size_t i = 0; i < inputs.size(); ++i)
      if (kFloatTypes.contains(tensors[i].type()))
        inputs[i] = Tensor(inputs[i].tensor().type(), inputs[i].tensor().shape(), tensors[i].storage());
    return run_reference(graph_, node, inputs);
  };

  // A swapped row or a flipped code is no measure of rounding, so both runs take the same decisions.
  const auto remember = [&](const Graph& owner, const Node& node, const Values&, const Values& outputs) {
    if (&owner != &graph_ || !decides(graph_, node)) return;
    for (size_t i = 0; i < outputs.size(); ++i)
      if (is_discrete(graph_.type(node.outputs[i]))) decided_[node.outputs[i]] = outputs[i];
  };
  const auto run_decided = [&](const Node& node, const Values& inputs) {
    Values outputs = run_moved(node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      if (const auto found = decided_.find(node.outputs[i]); found != decided_.end()) outputs[i] = found->second;
    return outputs;
  };

  Values noise(graph_.outputs.size());
  try {
    if (outputs_.empty() ||
        (draws_ == 0 && std::ranges::any_of(graph_.nodes, std::bind_front(decides, std::cref(graph_)))))
      outputs_ = run_reference(graph_, inputs_, remember);
    std::ranges::transform(interpret(graph_, inputs_, run_decided), outputs_, noise.begin(), difference);
  } catch (const ModelError&) {
    noise.assign(noise.size(), {});  // A moved value became a bad size or index, so nothing is known.
  }
  return noise;
}

}  // namespace ortx
