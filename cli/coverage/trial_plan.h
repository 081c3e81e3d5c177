// What only a plan can tell: which nodes take a slow kernel at the given shapes, and whether planning fails.
#pragma once

#include "engine/graph/model.h"
#include "registry/coverage/assessment.h"

namespace ortx::cli {

// Plans the model for an H100, up to the first size that depends on data, and adds what that shows. It takes a model
// that can run, and the whole shape of every input from the file or `sizes`.
void add_findings_of_plan(const Model& model, const coverage::NamedSizes& sizes, coverage::Assessment& assessment);

}  // namespace ortx::cli
