#pragma once

#include <atomic>

#include "registry/op.h"

namespace ortx {

// RandomNormal, RandomUniform and their Like forms. Element i of a draw is a hash of the seed, the draw's number and i,
// so the reference and the first plan on a device give the same sequence of tensors.
struct Random {
  struct Counters {
    std::atomic<uint64_t> draws;  // By the reference.
    std::atomic<uint64_t> plans;  // Each plan counts its own draws, from a different start.
  };

  bool normal = false;
  double shift = 0;  // The mean, or the lower bound.
  double scale = 1;  // The standard deviation, or the width of the range.
  DType type = DType::undefined;
  std::optional<Ints> shape;  // If it or the type is not given, it is the input's.
  uint64_t seed = 0;
  std::shared_ptr<Counters> counters = std::make_shared<Counters>();

  static Random bind(std::string_view name, Attributes& attributes, int version);
  std::string_view name() const { return normal ? "RandomNormal" : "RandomUniform"; }
  Traits traits() const { return {.random = true}; }
  Types types(const Types& inputs) const;
  Shapes shapes(const Inputs& inputs) const { return {shape ? Shape(*shape) : inputs.shape(0)}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

// For running sums of weights [rows, classes] and fractions [rows, samples] in [0, 1): the first class whose sum
// exceeds that fraction of the row's total, or else the last.
struct InvertDistribution {
  static constexpr std::string_view kName = "InvertDistribution";

  Types types(const Types&) const { return {DType::i64}; }
  Shapes shapes(const Inputs& inputs) const { return {inputs.shape(1)}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

}  // namespace ortx
