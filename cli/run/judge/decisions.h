// Some nodes turn a small error into a whole step: a quantiser picks the neighbouring code, or TopK another row. After
// that, a right device and the reference compute different things. So the reference takes over the device's decisions,
// once it has checked that rounding explains each.
#pragma once

#include "engine/check/tolerance.h"

namespace ortx::cli {

// The decisions that a value depends on.
struct Dependence {
  bool visible = false;  // The device can be asked for them.
  bool hidden = false;   // They are made inside a subgraph, or between the steps of one node.
  bool ranks = false;    // Some choose among scores.

  bool any() const { return visible || hidden; }
};

// A run of the reference with the device's decisions.
struct Followed {
  Values outputs;
  Strings faults;  // For each output, the first decision before it that rounding does not explain, if there is one.
};

class Decisions {
 public:
  Decisions(Graph graph, Precision precision);

  Dependence dependence(size_t output) const { return dependence_[graph_.outputs[output]]; }

  // The graph for the device, whose further outputs tell its decisions.
  const Graph& exposed() const { return exposed_; }
  Followed follow(const Values& inputs, const Values& exposed_results) const;

  // The graph with the operand of every decision moved by a rounding error. The two signs move it opposite ways.
  Graph nudged(int sign) const;

 private:
  Graph graph_;
  Precision precision_;
  std::vector<DType> arithmetic_;
  std::vector<Dependence> dependence_;
  Graph exposed_;
};

}  // namespace ortx::cli
