#pragma once

#include "registry/op.h"

namespace ortx {

// Sends each row of [samples, features] down every tree, and gathers the weights of its leaves into
// [samples, targets] of float64. A target that gets no weight has the score 0.
struct Forest {
  static constexpr std::string_view kName = "Forest";

  // All but the first are constants. A link is the number of a branch, or the complement of that of a leaf.
  enum Input : uint8_t {
    kFeatures,
    kRoots,       // A link for each tree.
    kBranches,    // [branches, 4]: the feature, the Outcomes that count as true, and the links for true and false.
    kThresholds,  // One for each branch, in the features' type.
    kLeafStarts,  // Where each leaf's entries start in the next two, and where the last one's end.
    kTargets,
    kWeights,
  };
  // Of comparing a feature with a threshold, as bits.
  enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kMissing = 8 };
  enum class Aggregate : uint8_t { sum, min, max };

  int64_t targets = 1;
  Aggregate aggregate = Aggregate::sum;

  static Types types(const Types&) { return {DType::f64}; }
  Shapes shapes(const Inputs& inputs) const { return {{inputs.shape(kFeatures)[0], targets}}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Forest&) const = default;
};

}  // namespace ortx
