#include "registry/ops/internal/folded_norm.h"

namespace ortx {

void FoldNorm::reference(const Inputs& inputs, Outputs& outputs) const {
  const int64_t rows = inputs.shape(0)[0];
  const int64_t columns = inputs.shape(0)[1];
  const auto values_or = [&](size_t i, int64_t count, double omitted) {
    return inputs.has(i) ? inputs[i].to<double>() : Doubles(count, omitted);
  };
  Doubles weights = inputs[0].to<double>();
  const Doubles scale = values_or(1, rows, 1);
  const Doubles shift = values_or(2, rows, 0);
  Doubles bias = values_or(3, columns, 0);

  Doubles sums(columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    if (inputs.has(2)) bias[i % columns] += shift[i / columns] * weights[i];
    sums[i % columns] += weights[i] *= scale[i / columns];
  }
  if (centres)
    for (int64_t i = 0; i < rows * columns; ++i) weights[i] -= sums[i % columns] / static_cast<double>(rows);
  outputs[0].write<double>(0, weights);
  if (outputs.has(1)) outputs[1].write<double>(0, bias);
}

}  // namespace ortx
