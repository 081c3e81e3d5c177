#pragma once

#include "engine/graph/graph.h"

namespace ortx::cuda {

// For each value, whether it may hold a mask's finite fill, such as -1e9, that `narrow` would turn into an infinity.
std::vector<bool> find_mask_values(const Graph& graph, DType narrow);

}  // namespace ortx::cuda
