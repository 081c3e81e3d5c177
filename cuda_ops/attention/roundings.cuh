// The roundings of a QuantizedAttention, which has the meaning of each.
#pragma once

#include "cuda_ops/fusion/codes.cuh"

namespace ortx::device {

struct Rounding {
  float factor;
  float low;
  float high;

  float operator()(float x) const { return round_between(x * factor, low, high); }
};

// `Weight` is the type that the softmax is rounded to: None, int or f8e4m3fn.
template <int Early, int Late, class Weight>
struct Roundings {
  static constexpr bool kAny = Early + Late > 0 || present<Weight>;
  static constexpr bool kOfScores = Early + Late > 0;
  static constexpr bool kOfWeights = present<Weight>;
  float late_scale;
  float result_scale;
  Rounding weights;
  Rounding of_scores[Early + Late + 1];  // The last is a filler.

  float before_mask(float score) const {
#pragma unroll
    for (int i = 0; i < Early; ++i) score = of_scores[i](score);
    return score;
  }

  float after_mask(float score) const {
#pragma unroll
    for (int i = 0; i < Late; ++i) score = of_scores[Early + i](score);
    return Late > 0 ? score * late_scale : score;
  }

  // `share` is weights.factor over the row's total. No weight is negative, so there is no lower bound to keep.
  float weight(float exponential, float share) const {
    if constexpr (is_same<Weight, int>)
      return __fsub_rn(fmin(fma(exponential, share, kRounder), kRounder + weights.high), kRounder);
    else
      return widen(to_code<f8e4m3fn>(exponential * share));
  }
};
using NoRoundings = Roundings<0, 0, None>;

}  // namespace ortx::device
