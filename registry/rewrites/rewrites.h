#pragma once

#include "engine/graph/graph.h"

namespace ortx {

// Simplifies and fuses a graph whose shapes are all known. The reference can still run the result.
void rewrite(Graph& graph);

}  // namespace ortx
