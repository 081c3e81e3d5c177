#pragma once

#include "engine/graph/graph.h"

namespace ortx {

// The graph with its float16 and bfloat16 arithmetic done in float32, as ONNX Runtime's CPU provider does it. A value
// is rounded only where the model casts it, and where it leaves a graph or goes into a container.
Graph widen_halves(const Graph& graph);

}  // namespace ortx
