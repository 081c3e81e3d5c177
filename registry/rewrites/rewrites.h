// The passes that simplify and fuse a segment, whose shapes are all known. The reference can still run the result.
#pragma once

#include <functional>

#include "engine/plan/options.h"

namespace ortx {

Strings pass_names();

// A node with a decomposition stays whole if `is_claimed` says that a kernel wants it.
using IsClaimed = std::function<bool(const Node&)>;
void run_passes(Graph& graph, const IsClaimed& is_claimed, PlanObserver* observer = nullptr);

}  // namespace ortx
