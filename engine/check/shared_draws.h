// A device and the reference draw different random numbers, so the reference is given the device's.
#pragma once

#include "engine/graph/reference.h"

namespace ortx {

// The graph for the device: the operands and results of each node that may draw are further outputs.
Graph expose_draws(const Graph& graph);

// Whether the operator draws random numbers for these inputs. A Dropout that is not training does not.
bool draws(const Operator& op, const Inputs& inputs, const Types& output_types);

// The operand of a random node, which is checked in place of that node's results.
struct RandomOperand {
  std::shared_ptr<const Origin> reader;
  ValueId id = kNoValue;
};

// A run of the reference, and a graph that repeats it.
struct SharedDraws {
  // Without the nodes that drew. Their results are its further inputs, and their operands its further outputs.
  Graph graph;
  Values inputs;
  Values actual;    // What the device has for the graph's outputs.
  Values expected;  // What the reference has.
  Origins nodes;    // Those that drew, and so go unchecked. A node whose subgraph drew counts as one.
  std::vector<RandomOperand> operands;
};

// `results` are the device's, for expose_draws(graph).
SharedDraws share_draws(const Graph& graph, const Values& inputs, const Values& results, const NodeObserver& observe);

}  // namespace ortx
