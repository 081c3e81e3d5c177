// Cuts a few nodes out of a model, with the values that reach them.
#pragma once

#include "engine/graph/graph.h"

namespace ortx {

struct Isolated {
  Graph graph;  // The model's own nodes, so it can be exported.
  Values inputs;
  Values outputs;  // The reference's.
};

// Runs the reference on the model, and keeps `nodes`, with whatever lies between them, as they are on their `run`-th
// execution, counted from 0. They may be inside an If or a Loop. Empty if they never run that often.
std::optional<Isolated> isolate(const Graph& model, const Values& inputs, const Origins& nodes, int64_t run);

}  // namespace ortx
