#pragma once

#include "engine/graph/graph.h"

namespace ortx::test {

inline constexpr int kRandomGraphOpset = 21;

struct RandomGraph {
  Graph graph;
  Values inputs;
  bool exact = false;  // Every value is a small whole number, so every order of evaluation gives the same bits.
};

// A valid graph of views, broadcasts, products, convolutions, reductions and control flow, with fan-out.
RandomGraph random_graph(uint64_t seed);

// One line for each node.
std::string listing(const Graph& graph);

}  // namespace ortx::test
