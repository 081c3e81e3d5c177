// How far rounding alone moves a result, measured by running the reference on slightly moved operands.
#pragma once

#include <map>

#include "engine/check/compare.h"

namespace ortx {

// Each element moves up or down by this share of itself. The seed picks the directions.
Tensor perturbed(const Tensor& tensor, double change, uint64_t seed);

// The same for an operator's floating-point inputs, by so many rounding errors of a kernel that computes in `rounding`.
// A negative count takes the opposite directions.
Tensors perturbed(const Operator& op, Tensors inputs, DType rounding, uint64_t seed, int roundings = 1);

// `moved - value` for each element, or 0 where that is not finite. Nothing unless both are floats of one shape.
Value difference(const Value& moved, const Value& value);

// Compares results with a graph's outputs. It measures the noise only as far as a verdict hangs on it.
class NoiseAwareComparer {
 public:
  // `outputs` are the reference's, if they are at hand. The graph must outlive this.
  NoiseAwareComparer(const Graph& graph, Values inputs, Precision precision, Values outputs = {});

  Comparison compare(size_t output, const Value& actual, const Value& expected, const Tolerance& tolerance);

 private:
  void draw_noise();
  Values measure();

  const Graph& graph_;
  Values inputs_;
  Precision precision_;
  Values outputs_;
  std::map<ValueId, Value> decided_;  // What the unperturbed run made of each decision.
  Values noise_;                      // For each element, the RMS over the draws.
  int draws_ = 0;
  uint64_t seed_ = 0;
};

}  // namespace ortx
