// The nodes that have a kernel, but that `ortx run` would refuse for the shapes of their operands.
#pragma once

#include "engine/graph/model.h"
#include "registry/coverage/assessment.h"

namespace ortx::cli {

// A node that is refused whatever the open axes are becomes a gap. One that is refused at every size that was tried,
// but that another size might suit, becomes uncertain.
void add_refusals(const Model& model, const coverage::NamedSizes& sizes, coverage::Assessment& assessment);

// Makes gaps of these nodes, for these reasons.
using Refusals = std::map<const Origin*, std::string>;
void mark_refused(const Refusals& refusals, coverage::Assessment& assessment);

}  // namespace ortx::cli
