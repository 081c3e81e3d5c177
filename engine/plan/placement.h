// A graph's nodes sorted by when they can run. Specialising fills this in, and then cuts it into stages.
#pragma once

#include <unordered_map>

#include "engine/plan/specialize.h"

namespace ortx {

// When a value exists. A derived one needs only constants and sizes, but is too large to compute while planning.
enum class Phase : uint8_t { input, derived, segment, eager, rest };

struct Placement {
  Graph work;  // It has no nodes. The graph's inputs are its first values.
  std::vector<Phase> phases;
  std::vector<Node> derivations, segment, eager, rest;
  std::unordered_map<ValueId, size_t> derivation_of;

  // The derivations that these values need, in order.
  std::vector<Node> derivations_for(ValueIds wanted) const;
};

// Fills in the stages, constants and outputs of `result`.
void cut_into_stages(Placement placed, const ValueIds& outputs, const Device& device, Specialization& result);

}  // namespace ortx
