#pragma once

#include "cuda_ops/ops/helpers/bisect.cuh"

namespace ortx::device {

template <class T>
void find_key(i64 i, const T* x, const T* keys, i64 count, i64* places) {
  const auto value = widen(x[i]);
  const i64 place = first_where(count, [&](i64 k) { return widen(keys[k]) >= value; });
  places[i] = place < count && widen(keys[place]) == value ? place : count;
}

// One sample. It minimises p Q p, and keeps Q p in `gradients` and p Q p in `energy` up to date with each step.
inline void couple_pairs(i64 sample, Strided<double, 3> beats, int most_rounds, double tolerance, double* gradients,
                         double* probabilities) {
  const i64 classes = beats.shape[1];
  double* p = probabilities + sample * classes;
  double* gradient = gradients + sample * classes;
  const auto q = [&](i64 i, i64 j) {
    if (i != j) return -beats(sample, i, j) * beats(sample, j, i);
    double sum = 0;
    for (i64 k = 0; k < classes; ++k) sum += beats(sample, k, i) * beats(sample, k, i);
    return sum;
  };
  for (i64 i = 0; i < classes; ++i) p[i] = 1 / static_cast<double>(classes);

  for (int round = 0; round < most_rounds; ++round) {
    double energy = 0;
    for (i64 i = 0; i < classes; ++i) {
      gradient[i] = 0;
      for (i64 j = 0; j < classes; ++j) gradient[i] += q(i, j) * p[j];
      energy += gradient[i] * p[i];
    }
    bool settled = true;
    for (i64 i = 0; i < classes; ++i) settled &= fabs(gradient[i] - energy) < tolerance / static_cast<double>(classes);
    if (settled) return;

    for (i64 i = 0; i < classes; ++i) {
      const double step = (energy - gradient[i]) / q(i, i);
      p[i] += step;
      energy = 0;
      for (i64 j = 0; j < classes; ++j) {
        p[j] /= 1 + step;
        gradient[j] = (gradient[j] + step * q(i, j)) / (1 + step);
        energy += gradient[j] * p[j];
      }
    }
  }
}

}  // namespace ortx::device
