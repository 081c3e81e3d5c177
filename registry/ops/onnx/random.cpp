#include "registry/ops/onnx/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

// Output `position` of the SplitMix64 generator that starts from `state`.
uint64_t split_mix(uint64_t state, uint64_t position) {
  uint64_t z = state + (position + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

uint64_t bind_seed(Attributes& attributes) {
  if (const auto seed = attributes.find<double>("seed")) return std::bit_cast<uint64_t>(*seed);
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>()(entropy);
}

// Its copies share their counters, so each decomposition made from it draws anew.
ValueId draw(Decomposer& graph, Random uniform, DType type, const Shape& shape) {
  uniform.type = type;
  uniform.shape = shape;
  return graph.add(make_op(std::move(uniform)), {});
}

struct Bernoulli {
  static constexpr std::string_view kName = "Bernoulli";
  DType type;
  Random uniform;

  static Bernoulli bind(Attributes& attributes, int) {
    return {type_attribute(attributes, "dtype", kRealTypes - kNarrowTypes), {.seed = bind_seed(attributes)}};
  }
  Traits traits() const { return {.random = true}; }
  Types types(const Types& inputs) const { return {type == DType::undefined ? type_of(inputs, 0) : type}; }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId chance = widened(graph, graph.input(0));
    const ValueId hit = graph.add("Less", {draw(graph, uniform, graph.type(chance), graph.shape(chance)), chance});
    return {graph.cast(hit, types({graph.type(graph.input(0))})[0].element)};
  }
};

struct Multinomial {
  static constexpr std::string_view kName = "Multinomial";
  DType type;
  int64_t samples;
  Random uniform;

  static Multinomial bind(Attributes& attributes, int) {
    const DType type = type_attribute(attributes, "dtype", {DType::i32, DType::i64});
    return {type == DType::undefined ? DType::i32 : type,
            require_at_least(0, attributes.get<int64_t>("sample_size", 1), "sample_size"),
            {.seed = bind_seed(attributes)}};
  }
  Traits traits() const { return {.random = true}; }
  Types types(const Types&) const { return {type}; }
  ValueIds decompose(Decomposer& graph) const {
    const Shape shape = require_shape(graph.inputs(), 0, "input", {kAnySize, kAnySize});
    require_at_least(1, shape[1], "the number of classes");
    const ValueId chances = graph.add("Softmax", {graph.cast(graph.input(0), DType::f64)});
    const ValueId sums = graph.add("CumSum", {chances, graph.scalar(DType::i64, 1)});
    const ValueId fractions = draw(graph, uniform, DType::f64, {shape[0], samples});
    return {graph.cast(graph.add(make_op(InvertDistribution{}), {sums, fractions}), type)};
  }
};

}  // namespace

Random Random::bind(std::string_view name, Attributes& attributes, int) {
  Random op{.normal = name.starts_with("RandomNormal"), .type = type_attribute(attributes, "dtype", kFloatTypes)};
  op.seed = bind_seed(attributes);
  op.shift = attributes.get<double>(op.normal ? "mean" : "low", 0);
  op.scale = op.normal ? attributes.get<double>("scale", 1) : attributes.get<double>("high", 1) - op.shift;
  if (!name.ends_with("Like")) {
    op.shape = attributes.require<Ints>("shape");
    if (op.type == DType::undefined) op.type = DType::f32;
  }
  return op;
}

Types Random::types(const Types& inputs) const {
  const DType result = type == DType::undefined ? type_of(inputs, 0).element : type;
  if (!kFloatTypes.contains(result)) throw ModelError("the input is {}, so dtype must name a float type", result);
  return {result};
}

void Random::reference(const Inputs&, Outputs& outputs) const {
  Tensor& y = outputs[0];
  const uint64_t key = split_mix(split_mix(seed, 0), counters->draws++);
  const int bits = y.type() == DType::f64 ? 53 : 24;  // As many as the type holds, so that nothing rounds up to 1.
  const auto fraction = [&](int64_t i) { return std::ldexp(split_mix(key, i) >> (64 - bits), -bits); };
  for (int64_t i = 0; i < y.size(); ++i) {
    double value = fraction(2 * i);
    if (normal) value = std::sqrt(-2 * std::log(1 - value)) * std::cos(2 * std::numbers::pi * fraction(2 * i + 1));
    y.set(i, shift + scale * value);
  }
}

void InvertDistribution::reference(const Inputs& inputs, Outputs& outputs) const {
  const int64_t samples = inputs.shape(1)[1];
  for (int64_t row = 0; row < inputs.shape(0)[0]; ++row) {
    const Doubles sums = inputs[0].row(row).to<double>();
    for (int64_t i = row * samples; i < (row + 1) * samples; ++i) {
      const auto found = std::upper_bound(sums.begin(), sums.end() - 1, inputs[1].at<double>(i) * sums.back());
      outputs[0].set<int64_t>(i, found - sums.begin());
    }
  }
}

ORTX_OP(Random, "RandomNormal", {1, 22});
ORTX_OP(Random, "RandomNormalLike", {1, 22});
ORTX_OP(Random, "RandomUniform", {1, 22});
ORTX_OP(Random, "RandomUniformLike", {1, 22});
ORTX_OP(Bernoulli, "Bernoulli", {15, 22});
ORTX_OP(Multinomial, "Multinomial", {7, 22});

}  // namespace ortx
