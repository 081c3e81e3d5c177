// The one analysis of what is constant in a planned graph.
#pragma once

#include "engine/graph/graph.h"

namespace ortx {

// How often a value has to be computed.
enum class Variability : uint8_t { constant, per_shape, per_run };

struct Variabilities {
  std::vector<Variability> values;
  std::vector<Variability> nodes;
};

Variabilities find_variability(const Graph& graph);
// Of a value that no node makes.
Variability variability_of_source(const Graph& graph, ValueId id);
// Of a node, given that of each value before it.
Variability variability_of(const Node& node, const std::vector<Variability>& values);

}  // namespace ortx
