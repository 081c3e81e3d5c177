#pragma once

#include "cuda_ops/ops/helpers/quick_math.cuh"

namespace ortx::device {

// A thread takes two vectors of one head. The Strided arrays hold, for each head of each token, the first element of
// its row; y is dense in the same order. With positions, they pick among `table_size` rows of cosines and sines.
template <bool kInterleaved, int kWidth, class X, class Angle, class Position, class Y, int kRank>
void rotate_pairs(i64 i, Strided<X, kRank> x, Strided<Angle, kRank> cosines, Strided<Angle, kRank> sines,
                  Strided<Position, kRank> positions, Y* y, i64 width, i64 pairs, i64 table_size, Fault fault) {
  using Real = Compute<X>;
  i64 row = i;
  const i64 pair = split_off(row, ceil_div<i64>(width, 2 * kWidth)) * kWidth;
  const Dims<kRank> index = unravel(row, x.shape);
  const bool apart = !kInterleaved && pair < pairs;
  const i64 first = apart ? pair : 2 * pair;
  const i64 second = first + (apart ? pairs : kWidth);
  const X* head = &x[index];
  Vector<Real, kWidth> values[2]{convert_each<Real>(load_vector<kWidth>(head + first))};
  if (second < width) values[1] = convert_each<Real>(load_vector<kWidth>(head + second));

  if (pair < pairs) {
    i64 entry = pair;
    if constexpr (present<Position>) {
      const i64 position = positions[index];
      if (position < 0 || position >= table_size) {
        fault.raise();
        store_vector(y + row * width + first, Vector<Y, kWidth>{});
        if (second < width) store_vector(y + row * width + second, Vector<Y, kWidth>{});
        return;
      }
      entry += position * pairs;
    }
    const auto cosine = convert_each<Real>(load_vector<kWidth>(&cosines[index] + entry));
    const auto sine = convert_each<Real>(load_vector<kWidth>(&sines[index] + entry));
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      Real& real = kInterleaved ? values[2 * k / kWidth][2 * k % kWidth] : values[0][k];
      Real& imaginary = kInterleaved ? values[(2 * k + 1) / kWidth][(2 * k + 1) % kWidth] : values[1][k];
      const Real turned = cosine[k] * real - sine[k] * imaginary;
      imaginary = sine[k] * real + cosine[k] * imaginary;
      real = turned;
    }
  }
  store_vector(y + row * width + first, convert_each<Y>(values[0]));
  if (second < width) store_vector(y + row * width + second, convert_each<Y>(values[1]));
}

}  // namespace ortx::device
