#include "registry/ops/onnx/determinant.h"

#include <algorithm>
#include <cmath>

namespace ortx {
namespace {

// Gaussian elimination with partial pivoting. The exponent is kept apart, since only the final product need be in
// range.
double determinant(Doubles a, int64_t n) {
  double fraction = 1;
  int64_t exponent = 0;
  for (int64_t k = 0; k < n; ++k) {
    int64_t best = k;
    for (int64_t i = k; i < n; ++i)
      if (std::isnan(a[i * n + k]) || std::abs(a[i * n + k]) > std::abs(a[best * n + k])) best = i;
    const double pivot = a[best * n + k];
    if (pivot == 0) return 0;
    if (best != k) std::swap_ranges(&a[k * n], &a[k * n] + n, &a[best * n]);
    int step = 0;
    fraction = std::frexp(fraction * (best == k ? pivot : -pivot), &step);
    exponent += step;
    for (int64_t i = k + 1; i < n; ++i) {
      const double ratio = a[i * n + k] / pivot;
      for (int64_t j = k + 1; j < n; ++j) a[i * n + j] -= ratio * a[k * n + j];
    }
  }
  return std::scalbln(fraction, exponent);
}

}  // namespace

Shapes Det::shapes(const Inputs& inputs) const {
  const Shape& x = inputs.shape(0);
  if (x.size() < 2 || x.back() != x[x.size() - 2])
    throw ModelError("X has shape {}, but must end in two equal sizes", describe(x));
  return {Shape(x.begin(), x.end() - 2)};
}

void Det::reference(const Inputs& inputs, Outputs& outputs) const {
  const int64_t n = inputs.shape(0).back();
  const Tensor matrices = inputs[0].reshaped({outputs[0].size(), n, n});
  for (int64_t i = 0; i < outputs[0].size(); ++i) outputs[0].set(i, determinant(matrices.row(i).to<double>(), n));
}

ORTX_OP(Det, "Det", {11, 22});

}  // namespace ortx
