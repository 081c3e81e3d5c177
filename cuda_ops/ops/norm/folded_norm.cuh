#pragma once

namespace ortx::device {

// For one column of the weights: the mean of its scaled entries, and its bias once the shift has gone through it.
template <class T, class Scale, class Shift, class Bias, class Mean, class Folded>
void fold_column(i64 column, Strided<T, 2> weights, const Scale* scale, const Shift* shift, const Bias* bias,
                 Mean* mean, Folded* folded_bias) {
  double scaled = 0;
  double shifted = 0;
  if constexpr (present<Bias>) shifted = widen(bias[column]);
  for (i64 row = 0; row < weights.shape[0]; ++row) {
    float weight = widen(weights(row, column));
    if constexpr (present<Shift>) shifted += weight * convert<float>(shift[row]);
    if constexpr (present<Scale>) weight *= convert<float>(scale[row]);
    scaled += weight;
  }
  if constexpr (present<Mean>) mean[column] = static_cast<float>(scaled / static_cast<double>(weights.shape[0]));
  if constexpr (present<Folded>) folded_bias[column] = convert<Folded>(shifted);
}

}  // namespace ortx::device
