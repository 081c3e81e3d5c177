// The tables are those of registry/ops/ml/forest.h. `partial` is [runs of trees, targets, samples].
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

enum ForestAggregate : u8 { kForestSum, kForestMin, kForestMax };

// fmin and fmax pass over a NaN, so it stands for no score yet.
template <int kAggregate>
double no_score() {
  return kAggregate == kForestSum ? 0 : quiet_nan();
}
template <int kAggregate>
double with_score(double score, double weight) {
  return kAggregate == kForestSum   ? score + weight
         : kAggregate == kForestMin ? fmin(score, weight)
                                    : fmax(score, weight);
}

// Neighbouring threads take neighbouring samples down the same tree, so its top branches are one read for them all.
template <int kAggregate, class T>
void walk_trees(i64 i, const T* x, i64 width, const int* roots, i64 trees, const int* branches, const T* thresholds,
                const int* leaf_starts, const int* targets, const double* weights, Strided<double, 3> partial) {
  const i64 run = i / partial.shape[2];
  const i64 sample = i % partial.shape[2];
  const T* features = x + sample * width;
  for (i64 target = 1; target < partial.shape[1]; ++target) partial(run, target, sample) = no_score<kAggregate>();
  double first = no_score<kAggregate>();  // Most models have one target, which can then stay in a register.

  const i64 end = trees * (run + 1) / partial.shape[0];
  for (i64 tree = trees * run / partial.shape[0]; tree < end; ++tree) {
    int link = roots[tree];
    while (link >= 0) {
      const Vector<int, 4> branch = load_vector<4>(branches + 4 * static_cast<i64>(link));
      const T threshold = thresholds[link];
      const T feature = features[branch[0]];
      const int outcome = feature != feature ? 8 : feature < threshold ? 1 : feature == threshold ? 2 : 4;
      link = (branch[1] & outcome) != 0 ? branch[2] : branch[3];
    }
    for (int entry = leaf_starts[~link], last = leaf_starts[~link + 1]; entry < last; ++entry) {
      const int target = targets[entry];
      if (target == 0)
        first = with_score<kAggregate>(first, weights[entry]);
      else
        partial(run, target, sample) = with_score<kAggregate>(partial(run, target, sample), weights[entry]);
    }
  }
  partial(run, 0, sample) = first;
}

template <int kAggregate>
void gather_runs(i64 i, Strided<double, 3> partial, double* y) {
  double score = no_score<kAggregate>();
  for (i64 run = 0; run < partial.shape[0]; ++run)
    score = with_score<kAggregate>(score, partial(run, i % partial.shape[1], i / partial.shape[1]));
  y[i] = kAggregate != kForestSum && score != score ? 0 : score;
}

}  // namespace ortx::device
