#pragma once

#include "cuda_ops/ops/helpers/quick_math.cuh"

namespace ortx::device {

// Two vectors of one head, from `pair` on. `angles` gives the head's cosines and sines, or nulls after a fault.
template <bool kInterleaved, int kWidth, class X, class Y, class Angles>
void rotate_vectors(const X* head, Y* y, i64 pair, i64 width, i64 pairs, const Angles& angles) {
  using Real = Compute<X>;
  const bool apart = !kInterleaved && pair < pairs;
  const i64 first = apart ? pair : 2 * pair;
  const i64 second = first + (apart ? pairs : kWidth);
  Vector<Real, kWidth> values[2]{convert_each<Real>(load_vector<kWidth>(head + first))};
  if (second < width) values[1] = convert_each<Real>(load_vector<kWidth>(head + second));

  if (pair < pairs) {
    const auto [cosines, sines] = angles();
    const auto cosine = cosines ? convert_each<Real>(load_vector<kWidth>(cosines + pair)) : Vector<Real, kWidth>{};
    const auto sine = cosines ? convert_each<Real>(load_vector<kWidth>(sines + pair)) : Vector<Real, kWidth>{};
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      Real& real = kInterleaved ? values[2 * k / kWidth][2 * k % kWidth] : values[0][k];
      Real& imaginary = kInterleaved ? values[(2 * k + 1) / kWidth][(2 * k + 1) % kWidth] : values[1][k];
      const Real turned = cosine[k] * real - sine[k] * imaginary;
      imaginary = sine[k] * real + cosine[k] * imaginary;
      real = turned;
    }
  }
  store_vector(y + first, convert_each<Y>(values[0]));
  if (second < width) store_vector(y + second, convert_each<Y>(values[1]));
}

template <class Angle>
struct AngleRows {
  const Angle* cosines;
  const Angle* sines;

  // Row `position` of tables that start here.
  AngleRows at(i64 position, i64 pairs, i64 table_size, const Fault& fault) const {
    if (position >= 0 && position < table_size) return {cosines + position * pairs, sines + position * pairs};
    fault.raise();
    return {};
  }
};

// A thread takes two vectors of one head. The Strided arrays hold, for each head of each token, the first element of
// its row; y is dense in the same order. With positions, they pick among `table_size` rows of cosines and sines.
template <bool kInterleaved, int kWidth, class X, class Angle, class Position, class Y, int kRank>
void rotate_pairs(i64 i, Strided<X, kRank> x, Strided<Angle, kRank> cosines, Strided<Angle, kRank> sines,
                  Strided<Position, kRank> positions, Y* y, i64 width, i64 pairs, i64 table_size, Fault fault) {
  i64 row = i;
  const i64 pair = split_off(row, ceil_div<i64>(width, 2 * kWidth)) * kWidth;
  const Dims<kRank> index = unravel(row, x.shape);
  rotate_vectors<kInterleaved, kWidth>(&x[index], y + row * width, pair, width, pairs, [&] {
    const AngleRows<Angle> rows{&cosines[index], &sines[index]};
    if constexpr (present<Position>)
      return rows.at(positions[index], pairs, table_size, fault);
    else
      return rows;
  });
}

// The same for the heads of queries, keys and values together. The outputs are dense, and may be omitted.
template <bool kInterleaved, int kWidth, class Q, class K, class V, class Angle, class Position, class YQ, class YK,
          class YV>
void rotate_heads(i64 i, Strided<Q, 4> q, Strided<K, 4> k, Strided<V, 4> v, const Angle* cosines, const Angle* sines,
                  Strided<Position, 2> positions, YQ* yq, YK* yk, YV* yv, i64 pairs, i64 table_size, Fault fault) {
  const i64 width = q.shape[3];
  i64 batch = i;
  const i64 pair = split_off(batch, ceil_div<i64>(width, 2 * kWidth)) * kWidth;
  const i64 head = split_off(batch, q.shape[1] + 2 * k.shape[1]);
  const i64 token = split_off(batch, q.shape[2]);

  const auto rotate = [&]<class X, class Y>(const Strided<X, 4>& x, Y* y, i64 own_head, i64 own_pairs) {
    if constexpr (present<Y>)
      rotate_vectors<kInterleaved, kWidth>(
          &x(batch, own_head, token, 0), y + ((batch * x.shape[1] + own_head) * x.shape[2] + token) * width, pair,
          width, own_pairs,
          [&] { return AngleRows<Angle>{cosines, sines}.at(positions(batch, token), pairs, table_size, fault); });
  };
  if (head < q.shape[1])
    rotate(q, yq, head, pairs);
  else if (head < q.shape[1] + k.shape[1])
    rotate(k, yk, head - q.shape[1], pairs);
  else
    rotate(v, yv, head - q.shape[1] - k.shape[1], 0);
}

}  // namespace ortx::device
