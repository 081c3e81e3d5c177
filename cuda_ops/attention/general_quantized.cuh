#pragma once

#include "cuda_ops/attention/general.cuh"
#include "cuda_ops/attention/roundings.cuh"

namespace ortx::device {

// A thread takes `Slice` columns of one output row. It goes over the keys three times: for the peak, for the total that
// the weights are divided by before they are rounded, and for the sums.
template <int Slice, class Q, class K, class V, class Mask, int MaskRank, class Y, class Rounds>
void general_quantized_attention(i64 i, Strided<Q, 4> q, Strided<K, 4> k, Strided<V, 4> v, Strided<Mask, MaskRank> mask,
                                 Strided<Y, 4> y, float scale, float masked_score, bool zero_nan_rows,
                                 const Rounds& roundings) {
  const Dims<4> at = unravel(i, Dims<4>{{y.shape[0], y.shape[1], y.shape[2], ceil_div<i64>(y.shape[3], Slice)}});
  const auto score_of = [&](i64 key) {
    float score = 0;
    for (i64 d = 0; d < q.shape[3]; ++d) score += widen(q(at[0], at[1], at[2], d)) * widen(k(at[0], at[1], key, d));
    score = roundings.before_mask(score) * scale;
    if constexpr (present<Mask>) score = with_mask(score, mask(at[0], at[1], at[2], key), masked_score, false);
    return roundings.after_mask(score);
  };

  float peak = -infinity();
  for (i64 key = 0; key < k.shape[2]; ++key) peak = fmax(peak, score_of(key));
  float total = 0;
  for (i64 key = 0; key < k.shape[2]; ++key) total += exp(score_of(key) - peak);

  float sums[Slice] = {};
  for (i64 key = 0; key < k.shape[2]; ++key) {
    const float exponential = exp(score_of(key) - peak);
    const float weight =
        Rounds::kOfWeights ? roundings.weight(exponential, roundings.weights.factor / total) : exponential / total;
    for (int j = 0; j < Slice; ++j)
      sums[j] += weight * widen(v(at[0], at[1], key, smaller(at[3] * Slice + j, y.shape[3] - 1)));
  }
  for (int j = 0; j < Slice && at[3] * Slice + j < y.shape[3]; ++j)
    y(at[0], at[1], at[2], at[3] * Slice + j) = convert<Y>(total == total  ? sums[j] * roundings.result_scale
                                                           : zero_nan_rows ? 0
                                                                           : total);
}

}  // namespace ortx::device
