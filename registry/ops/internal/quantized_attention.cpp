#include "registry/ops/internal/quantized_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/support/parallel.h"

namespace ortx {

double Rounding::operator()(double x) const {
  const double bounded = std::clamp(x * factor, low, high);
  return to_e4m3 ? Tensor::scalar(DType::f8e4m3fn, bounded).item<double>() : std::nearbyint(bounded);
}

void QuantizedAttention::reference(const Inputs& inputs, Outputs& outputs) const {
  const Shape& shape = inputs.shape(0);
  const int64_t queries = shape[2];
  const int64_t width = shape[3];
  const int64_t keys = inputs.shape(2)[2];
  const int64_t value_width = inputs.shape(2)[3];
  const Doubles q = inputs[0].to<double>();
  const Doubles k = inputs[1].to<double>();
  const Doubles v = inputs[2].to<double>();
  const Layout mask =
      inputs.has(3) ? Layout::dense(inputs.shape(3)).broadcast({shape[0], shape[1], queries, keys}) : Layout{};
  const auto score_of = [&](int64_t row, int64_t key) {
    const double* query = q.data() + row * width;
    double score = std::inner_product(query, query + width, k.data() + (row / queries * keys + key) * width, 0.0);
    for (const Rounding& round : early) score = round(score);
    score *= scale;
    if (inputs.has(3)) {
      const auto entry = inputs[3].at<double>(mask.offset_of(row * keys + key));
      score += inputs[3].type() != DType::boolean ? entry : entry != 0 ? 0 : masked_score;
    }
    for (const Rounding& round : late) score = round(score);
    return score * late_scale;
  };

  parallel_for(element_count(shape, 0, 3), 16, [&](int64_t first, int64_t end) {
    Doubles scores(keys);
    for (int64_t row = first; row < end; ++row) {
      for (int64_t key = 0; key < keys; ++key) scores[key] = score_of(row, key);
      const double peak = std::ranges::max(scores);
      double total = 0;
      for (double& score : scores) total += score = std::exp(score - peak);
      if (zero_nan_rows && std::isnan(total)) continue;

      Doubles result(value_width);
      for (int64_t key = 0; key < keys; ++key) {
        const double weight = result_scale * (weights ? (*weights)(scores[key] / total) : scores[key] / total);
        for (int64_t i = 0; i < value_width; ++i)
          result[i] += weight * v[(row / queries * keys + key) * value_width + i];
      }
      outputs[0].write<double>(row * value_width, result);
    }
  });
}

}  // namespace ortx
