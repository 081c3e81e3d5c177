// Values for an input that nobody gave.
#pragma once

#include "cli/inputs/literal.h"
#include "session/input_uses.h"

namespace ortx::cli {

struct Recipe {
  enum class Kind : uint8_t { normal, uniform, positions };
  Kind kind = Kind::normal;
  Range range;  // Positions count up from its low end along the last axis, and stop at its high end.
  std::string purpose;

  static Recipe uniform(Range range, std::string purpose = {}) { return {Kind::uniform, range, std::move(purpose)}; }
  static Recipe constant(double value, std::string purpose) { return uniform({value, value}, std::move(purpose)); }
  bool is_random() const { return kind == Kind::normal || (kind == Kind::uniform && range.low < range.high); }
};

// From what the graph does with the input, then from its name, then from its type. `shapes` are those of all inputs.
Recipe guess_recipe(const Model& model, const std::vector<Uses>& uses, const Shapes& shapes, size_t input);

using ortx::describe;
std::string describe(const Recipe& recipe, DType type);

// The same for the same seed and input, on any machine.
Tensor generate(const Recipe& recipe, DType type, const Shape& shape, uint64_t seed, size_t input);

}  // namespace ortx::cli
