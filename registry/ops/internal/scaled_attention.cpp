#include "registry/ops/internal/scaled_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/support/parallel.h"

namespace ortx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

Doubles read_rows(const Tensor& tensor, int64_t head) {
  Doubles values(tensor.shape()[2] * tensor.shape()[3]);
  tensor.read<double>(head * std::ssize(values), values);
  return values;
}

}  // namespace

Shapes ScaledAttention::shapes(const Inputs& inputs) const {
  const Shape& q = inputs.shape(0);
  const Shape& k = inputs.shape(1);
  const Shape& v = inputs.shape(2);
  if (q.size() != 4 || k.size() != 4 || v.size() != 4 || k[0] != q[0] || v[0] != q[0] || v[1] != k[1] || k[1] == 0 ||
      q[1] % k[1] != 0 || v[2] != k[2] || k[3] != q[3])
    throw ModelError("queries {}, keys {} and values {} do not fit together", describe(q), describe(k), describe(v));
  if (const Shape scores{q[0], q[1], q[2], k[2]}; inputs.has(3) && !broadcasts_to(inputs.shape(3), scores))
    throw ModelError("the mask {} does not broadcast to the scores {}", describe(inputs.shape(3)), describe(scores));
  return {{q[0], q[1], q[2], v[3]}};
}

void ScaledAttention::reference(const Inputs& inputs, Outputs& outputs) const {
  const Shape& shape = inputs.shape(0);
  const int64_t queries = shape[2];
  const int64_t width = shape[3];
  const int64_t keys = inputs.shape(1)[2];
  const int64_t value_width = inputs.shape(2)[3];
  const Layout mask =
      inputs.has(3) ? Layout::dense(inputs.shape(3)).broadcast({shape[0], shape[1], queries, keys}) : Layout{};
  const auto finish_score = [&](double score, int64_t head, int64_t query, int64_t key) {
    if (causal && key > query + offset_for(queries, keys)) return kMasked;
    if (softcap > 0) score = softcap * std::tanh(score / softcap);
    if (!inputs.has(3)) return score;
    const auto entry = inputs[3].at<double>(mask.offset_of((head * queries + query) * keys + key));
    const double bias = inputs[3].type() != DType::boolean ? entry : entry != 0 ? 0 : masked_score;
    return mask_replaces && bias <= kHighestFill ? bias : score + bias;
  };

  parallel_for(shape[0] * shape[1], 1, [&](int64_t head, int64_t /*end*/) {
    const int64_t shared_head = head / (shape[1] / inputs.shape(1)[1]);
    const Doubles q = read_rows(inputs[0], head);
    const Doubles k = read_rows(inputs[1], shared_head);
    const Doubles v = read_rows(inputs[2], shared_head);
    Doubles scores(keys);
    for (int64_t query = 0; query < queries; ++query) {
      const double* row = q.data() + query * width;
      for (int64_t key = 0; key < keys; ++key)
        scores[key] =
            finish_score(scale * std::inner_product(row, row + width, k.data() + key * width, 0.0), head, query, key);
      if (keys == 0) continue;

      const bool all_masked = std::ranges::count(scores, kMasked) == keys;
      const double peak = std::ranges::max(scores);
      double total = 0;
      for (double& score : scores) total += score = std::exp(score - peak);
      const bool cleared = all_masked ? zero_masked_rows : zero_nan_rows && std::isnan(total);
      for (double& score : scores) score = cleared ? 0 : score / total;

      Doubles result(value_width);
      for (int64_t key = 0; key < keys; ++key)
        for (int64_t i = 0; i < value_width; ++i) result[i] += scores[key] * v[key * value_width + i];
      outputs[0].write<double>((head * queries + query) * value_width, result);
    }
  });
}

}  // namespace ortx
