// What only a plan can tell: which nodes take a slow kernel at the given shapes, and whether those shapes are refused.
#pragma once

#include "engine/graph/model.h"
#include "registry/coverage/assessment.h"

namespace ortx::cli {

// Whether the file and `sizes` give the whole shape of every input.
bool has_known_shapes(const std::vector<Port>& inputs, const coverage::NamedSizes& sizes);

// Plans the model for an H100, as far as its shapes are known without running it, and adds what that shows.
void add_findings_of_plan(const Model& model, const coverage::NamedSizes& sizes, coverage::Assessment& assessment);

}  // namespace ortx::cli
