// Which inputs and outputs of two models stand for each other.
#pragma once

#include "engine/graph/model.h"

namespace ortx::cli {

// For each input of `second`, its position in `first`. Throws ModelError if one has no partner.
std::vector<size_t> pair_inputs(const Model& first, const Model& second);

// Positions in `first` and in `second`. Warns of an output with no partner, and throws ModelError if none has one.
std::vector<std::pair<size_t, size_t>> pair_outputs(const Model& first, const Model& second);

// `first`, with the sizes that only `second` fixes, so that samples made for it suit both.
Model with_sizes_of_both(Model first, const Model& second);

}  // namespace ortx::cli
