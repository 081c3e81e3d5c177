#include "registry/ops/ml/forest.h"

#include <cmath>

#include "engine/support/parallel.h"

namespace ortx {

void Forest::reference(const Inputs& inputs, Outputs& outputs) const {
  const Ints roots = inputs[kRoots].to<int64_t>();
  const Ints branches = inputs[kBranches].to<int64_t>();
  const Doubles thresholds = inputs[kThresholds].to<double>();
  const Ints starts = inputs[kLeafStarts].to<int64_t>();
  const Ints target_of = inputs[kTargets].to<int64_t>();
  const Doubles weights = inputs[kWeights].to<double>();
  const auto leaf_for = [&](const Doubles& features, int64_t link) {
    while (link >= 0) {
      const double x = features[branches[4 * link]];
      const Outcome outcome = std::isnan(x)           ? kMissing
                              : x < thresholds[link]  ? kLess
                              : x == thresholds[link] ? kEqual
                                                      : kGreater;
      link = branches[4 * link + ((branches[4 * link + 1] & outcome) != 0 ? 2 : 3)];
    }
    return ~link;
  };

  parallel_for(inputs.shape(kFeatures)[0], 64, [&](int64_t begin, int64_t end) {
    Doubles features(inputs.shape(kFeatures)[1]);
    for (int64_t sample = begin; sample < end; ++sample) {
      inputs[kFeatures].read<double>(sample * std::ssize(features), features);
      Doubles scores(targets);
      std::vector<bool> scored(targets);
      for (const int64_t root : roots) {
        const int64_t leaf = leaf_for(features, root);
        for (int64_t entry = starts[leaf]; entry < starts[leaf + 1]; ++entry) {
          double& score = scores[target_of[entry]];
          if (aggregate == Aggregate::sum || !scored[target_of[entry]])
            score += weights[entry];
          else
            score = aggregate == Aggregate::min ? std::min(score, weights[entry]) : std::max(score, weights[entry]);
          scored[target_of[entry]] = true;
        }
      }
      outputs[0].write<double>(sample * targets, scores);
    }
  });
}

}  // namespace ortx
