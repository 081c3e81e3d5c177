#include "cli/inputs/guess_values.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "cli/inputs/guess_shapes.h"
#include "engine/check/summary.h"
#include "engine/support/parallel.h"

namespace ortx::cli {
namespace {

constexpr int64_t kBlock = 1 << 16;

struct Role {
  std::string_view op;
  size_t position;
};

bool plays(const Uses& uses, std::initializer_list<Role> roles) {
  return std::ranges::any_of(uses, [&](const Use& use) {
    return std::ranges::any_of(roles, [&](const Role& role) { return use.is(role.op, role.position); });
  });
}

// How many rows the table has that this use indexes. 1 if the table is only known at run time.
std::optional<int64_t> table_size(const Use& use) {
  const auto size_of = [&](size_t table, int64_t axis) -> int64_t {
    if (!use.constants.has(table)) return 1;
    const Shape& shape = use.constants.shape(table);
    return axis < -rank_of(shape) || axis >= rank_of(shape) ? Size(1) : shape[normalize_axis(axis, rank_of(shape))];
  };
  if (use.is("Gather", 1) || use.is("GatherElements", 1) || use.is("ScatterElements", 1))
    return size_of(0, use.attribute("axis", 0));
  if (use.is("GatherBlockQuantized", 1)) return size_of(0, use.attribute("gather_axis", 0));
  if (use.is("GatherND", 1) || use.is("ScatterND", 1)) return 1;
  if (use.is("OneHot", 0) && use.constants.has(1) && use.constants[1].on_host() && use.constants[1].size() == 1)
    return use.constants[1].at<int64_t>(0);
  if (use.is("EmbedLayerNormalization", 0)) return size_of(2, 0);
  if (use.is("EmbedLayerNormalization", 1)) return size_of(4, 0);
  if (use.is("EmbedLayerNormalization", 8)) return size_of(3, 0);
  return std::nullopt;
}

std::optional<int64_t> smallest_table(const Uses& uses) {
  std::optional<int64_t> smallest;
  for (const Use& use : uses)
    if (const std::optional<int64_t> size = table_size(use))
      smallest = std::max<int64_t>(std::min(*size, smallest.value_or(*size)), 1);
  return smallest;
}

// The length of the sequence that a model's other inputs hold: a mask's, which spans the cache too, or else the
// tokens'.
int64_t sequence_length(const Model& model, const Shapes& shapes, const Uses& uses) {
  std::optional<size_t> first;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i].size() < 2) continue;
    if (has_word(model.inputs[i].name, {"mask"})) return shapes[i].back();
    first = first.value_or(i);
  }
  const bool time_first = plays(uses, {{"LSTM", 4}, {"GRU", 4}, {"RNN", 4}});
  return first ? shapes[*first][time_first ? 0 : 1] : Size(1);
}

// A single value that the graph tests for, such as a mode or a rate.
std::optional<double> value_tested_for(const Uses& uses) {
  for (const Use& use : uses)
    if (const size_t other = 1 - use.position; use.op() == "Equal" && use.constants.has(other))
      if (const Tensor& constant = use.constants[other];
          constant.on_host() && constant.size() == 1 && is_integer(constant.type()))
        return constant.at<double>(0);
  return std::nullopt;
}

Recipe guess_integers(const Port& input, const Uses& uses, const Shape& shape, int64_t length) {
  const std::optional<int64_t> table = smallest_table(uses);
  const auto last_row = static_cast<double>(table.value_or(1) - 1);
  if (has_word(input.name, {"position", "positions", "pos"}) ||
      plays(uses, {{"RotaryEmbedding", 1}, {"RotaryEmbedding", 3}})) {
    const auto last = static_cast<double>(shape.empty() ? 0 : std::max<int64_t>(shape.back() - 1, 0));
    return {Recipe::Kind::positions, {0, last_row > 0 ? std::min(last, last_row) : last}, "positions"};
  }
  if (plays(uses, {{"GroupQueryAttention", 5}}))
    return Recipe::constant(static_cast<double>(length - 1), "the last position");
  if (has_word(input.name, {"len", "lens", "length", "lengths"}) ||
      plays(uses, {{"LSTM", 4}, {"GRU", 4}, {"RNN", 4}, {"GroupQueryAttention", 6}}))
    return Recipe::constant(static_cast<double>(length), "the sequence's length");
  if (table) return Recipe::uniform({0, last_row}, "indices");
  if (plays(uses, {{"Reshape", 1}, {"Expand", 1}, {"Tile", 1}, {"ConstantOfShape", 0}, {"TopK", 1}, {"Range", 2}}))
    return Recipe::constant(1, "sizes");
  if (plays(uses, {{"Loop", 0}, {"Range", 1}})) return Recipe::constant(4, "a count");
  if (const std::optional<double> value = value_tested_for(uses); value && element_count(shape) == 1)
    return Recipe::constant(*value, "what the graph tests for");
  const int bits = bits_of(input.type.element) - (is_signed_integer(input.type.element) ? 1 : 0);
  const bool divides = plays(uses, {{"Div", 1}, {"Mod", 1}});
  return Recipe::uniform({divides ? 1.0 : 0.0, static_cast<double>((1 << std::min(bits, 8)) - 1)});
}

Recipe guess_floats(const Port& input, const Uses& uses, const Shape& shape) {
  constexpr int64_t kMostSettings = 4;
  if (element_count(shape) <= kMostSettings && has_word(input.name, {"speed", "scale", "scales", "temperature"}))
    return Recipe::constant(1, "a neutral factor");
  if (const std::optional<int64_t> table = smallest_table(uses))
    return Recipe::uniform({0, static_cast<double>(*table - 1)}, "indices");
  if (plays(uses, {{"Asin", 0}, {"Acos", 0}, {"Atanh", 0}, {"Bernoulli", 0}, {"Dropout", 1}}))
    return Recipe::uniform({0.05, 0.95}, "fractions");
  if (input.type.element == DType::f8e8m0 || plays(uses, {{"Sqrt", 0},
                                                          {"Log", 0},
                                                          {"Acosh", 0},
                                                          {"Reciprocal", 0},
                                                          {"Div", 1},
                                                          {"Mod", 1},
                                                          {"BatchNormalization", 4},
                                                          {"QuantizeLinear", 1},
                                                          {"Resize", 2},
                                                          {"Upsample", 1}}))
    return Recipe::uniform({1, 2}, "positive");
  return {};
}

// The standard fixes what its engines give, but not its distributions.
class Draws {
 public:
  Draws(uint64_t seed, size_t input, int64_t block) {
    std::seed_seq words{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32), static_cast<uint32_t>(input),
                        static_cast<uint32_t>(block)};
    engine_.seed(words);
  }
  double fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - fraction()));
    return radius * std::cos(2 * std::numbers::pi * fraction());
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace

Recipe guess_recipe(const Model& model, const std::vector<Uses>& uses, const Shapes& shapes, size_t input) {
  const Port& port = model.inputs[input];
  const DType type = port.type.element;
  const Shape& shape = shapes[input];
  if (!kRealTypes.contains(type)) return {};
  if (has_word(port.name, {"mask", "masks"}) || plays(uses[input], {{"Loop", 1}})) return Recipe::constant(1, "a mask");
  if (type == DType::boolean)
    return element_count(shape) == 1 ? Recipe::constant(0, "a switch") : Recipe::uniform({0, 1});
  if (is_sample_rate(port) && element_count(shape) == 1) return Recipe::constant(kUsualSampleRate, "a sample rate");
  if (is_float(type)) return guess_floats(port, uses[input], shape);
  return guess_integers(port, uses[input], shape, sequence_length(model, shapes, uses[input]));
}

std::string describe(const Recipe& recipe, DType type) {
  if (type == DType::string) return "words";
  if (recipe.kind == Recipe::Kind::normal) return "standard normal";
  const auto [low, high] = recipe.range;
  const std::string values = low == high ? fmt::format("all {}", low) : fmt::format("{} to {}", low, high);
  return recipe.purpose.empty() ? values : fmt::format("{}, {}", recipe.purpose, values);
}

Tensor generate(const Recipe& recipe, DType type, const Shape& shape, uint64_t seed, size_t input) {
  const Tensor tensor(type, shape);
  if (type == DType::string) {
    Draws draws(seed, input, 0);
    for (std::string& word : tensor.strings()) word = fmt::format("word{}", static_cast<int>(draws.fraction() * 100));
    return tensor;
  }
  Tensor real = as_real(tensor);
  const auto [low, high] = recipe.range;
  const auto draw = [&](Draws& draws, int64_t index) {
    if (recipe.kind == Recipe::Kind::normal) return draws.normal();
    if (recipe.kind == Recipe::Kind::positions)
      return std::min(high, low + static_cast<double>(shape.empty() ? Size(0) : index % shape.back()));
    if (is_float(type)) return low + (high - low) * draws.fraction();
    return std::min(high, low + std::floor((high - low + 1) * draws.fraction()));
  };
  // Each block has its own generator, so the values do not depend on the number of cores.
  parallel_for(real.size(), kBlock, [&](int64_t first, int64_t end) {
    Draws draws(seed, input, first / kBlock);
    std::vector<double> block(end - first);
    for (int64_t i = first; i < end; ++i) block[i - first] = draw(draws, i);
    real.write<double>(first, block);
  });
  return tensor;
}

}  // namespace ortx::cli
