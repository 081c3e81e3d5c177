#pragma once

#include "engine/graph/operator.h"

namespace ortx {

// The operator's shape rule. One that is written in plain integers would pin its sizes for the whole plan, so the trace
// calls it again for each request instead.
Shapes infer_shapes(const OpPtr& op, const Inputs& inputs);

}  // namespace ortx
