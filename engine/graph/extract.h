#pragma once

#include "engine/graph/graph.h"

namespace ortx {

struct Extract {
  Graph graph;
  ValueIds inputs;  // What each of its inputs is in the source graph.
};

// A graph of its own from some nodes over `source`'s values, without those that `outputs` do not depend on.
// What the nodes read and do not make becomes an input, unless it is a constant.
// A traced tensor stays one, unless the graph is to run or be planned apart from this trace.
enum class TracedValues : uint8_t { kept, passed };
Extract extract(const Graph& source, std::vector<Node> nodes, const ValueIds& outputs,
                TracedValues traced = TracedValues::kept);

}  // namespace ortx
