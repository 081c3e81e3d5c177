#pragma once

#include "cuda_ops/ops/helpers/bisect.cuh"

namespace ortx::device {

// SplitMix64, which can jump to any position of its sequence.
inline u64 random_bits(u64 start, u64 position) {
  u64 bits = start + 0x9E3779B97F4A7C15UL * (position + 1);
  bits = 0xBF58476D1CE4E5B9UL * (bits ^ (bits >> 30));
  bits = 0x94D049BB133111EBUL * (bits ^ (bits >> 27));
  return bits ^ (bits >> 31);
}

template <class Real>
Real random_fraction(u64 key, u64 position) {
  constexpr int kBits = is_same<Real, double> ? 53 : 24;
  return static_cast<Real>(random_bits(key, position) >> (64 - kBits)) / static_cast<Real>(1UL << kBits);
}

// The count lives on the device, so that a replayed graph draws anew. Streams share it.
inline void next_random_key(i64, u64 seed, u64 plan, u64* draws, u64* key) {
  *key = random_bits(random_bits(seed, plan), atomicAdd(reinterpret_cast<unsigned long long*>(draws), 1ULL));
}

template <class T>
void fill_random(i64 i, const u64* key, bool normal, double shift, double scale, T* y) {
  using Real = Compute<T>;
  Real value = random_fraction<Real>(*key, 2 * i);
  if (normal) {  // Box and Muller's transform.
    const Real angle = static_cast<Real>(6.283185307179586) * random_fraction<Real>(*key, 2 * i + 1);
    value = sqrt(-2 * log(1 - value)) * cos(angle);
  }
  y[i] = convert<T>(shift + scale * value);
}

inline void invert_distribution(i64 i, const double* sums, i64 classes, const double* fractions, i64 samples, i64* y) {
  const double* row = sums + i / samples * classes;
  const double goal = fractions[i] * row[classes - 1];
  y[i] = first_where(classes - 1, [&](i64 k) { return goal < row[k]; });
}

}  // namespace ortx::device
