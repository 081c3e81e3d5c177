#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// A score with a mask's entry added. If the mask `replaces`, a masking entry takes the place of the score, which may
// be NaN. See ScaledAttention.
template <class Real, class Mask>
Real with_mask(Real score, Mask entry, Real masked_score, bool replaces) {
  constexpr Real kHighestFill = -1e30;
  if constexpr (is_same<Mask, bool>) {
    if (replaces) return entry ? score : masked_score;
    return score + (entry ? Real(0) : masked_score);
  } else {
    const Real bias = convert<Real>(entry);
    return replaces && bias <= kHighestFill ? bias : score + bias;
  }
}

// A thread takes `Slice` columns of one output row, and goes over the keys once with an online softmax.
template <int Slice, class Q, class K, class V, class Mask, int MaskRank, class Y>
void general_attention(i64 i, Strided<Q, 4> q, Strided<K, 4> k, Strided<V, 4> v, Strided<Mask, MaskRank> mask,
                       Strided<Y, 4> y, double scale, double softcap, double masked_score, bool causal,
                       i64 causal_offset, bool zero_masked_rows, bool zero_nan_rows, bool mask_replaces) {
  using Real = Compute<Y>;
  const auto [batch, head, query, slice] =
      unravel(i, Dims<4>{{y.shape[0], y.shape[1], y.shape[2], ceil_div<i64>(y.shape[3], Slice)}}).at;
  const i64 shared_head = head / (q.shape[1] / k.shape[1]);
  const i64 keys = causal ? smaller(k.shape[2], query + causal_offset + 1) : k.shape[2];

  Real peak = -infinity();
  Real total = 0;
  Real sums[Slice] = {};
  for (i64 key = 0; key < keys; ++key) {
    Real score = 0;
    for (i64 d = 0; d < q.shape[3]; ++d)
      score += convert<Real>(q(batch, head, query, d)) * convert<Real>(k(batch, shared_head, key, d));
    score *= Real(scale);
    if (softcap > 0) score = Real(softcap) * tanh(score / Real(softcap));
    if constexpr (present<Mask>)
      score = with_mask(score, mask(batch, head, query, key), Real(masked_score), mask_replaces);

    const Real fade = score > peak ? exp(peak - score) : Real(1);
    peak = larger(peak, score);
    Real weight = score == -infinity() ? Real(0) : exp(score - peak);
    total = total * fade + weight;
    if (weight != weight) weight = 0;  // The total remembers it.
    for (int j = 0; j < Slice; ++j)
      sums[j] = sums[j] * fade +
                weight * convert<Real>(v(batch, shared_head, key, smaller(slice * Slice + j, y.shape[3] - 1)));
  }

  // A row whose weights are cleared is still a sum of zeros times the values, so a NaN among those stays.
  if (total == 0 ? zero_masked_rows || k.shape[2] == 0 : total != total && zero_nan_rows) total = infinity();
  for (int j = 0; j < Slice; ++j)
    if (slice * Slice + j < y.shape[3]) y(batch, head, query, slice * Slice + j) = convert<Y>(sums[j] / total);
}

}  // namespace ortx::device
