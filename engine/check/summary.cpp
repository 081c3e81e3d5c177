#include "engine/check/summary.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/values/small_float.h"

namespace ortx {
namespace {

constexpr int64_t kBlock = 4096;

double mask_threshold(DType type) {
  if (type == DType::f64) return std::numeric_limits<double>::max() / 2;
  if (type == DType::f32) return std::numeric_limits<float>::max() / 2;
  return is_half(type) ? largest_finite(type) * 0.99 : std::numeric_limits<double>::infinity();
}

}  // namespace

Tensor as_real(const Tensor& tensor) {
  if (info(tensor.type()).category != Category::complex) return tensor;
  Shape shape = tensor.shape();
  shape.push_back(2);
  return {tensor.type() == DType::c64 ? DType::f32 : DType::f64, shape, tensor.storage()};
}

Summary summarize(const Tensor& tensor) {
  const Tensor real = as_real(tensor);
  const double threshold = mask_threshold(real.type());
  Summary summary;
  long double sum = 0;  // Wide enough for the square of any double.
  long double squares = 0;
  int64_t squared = 0;
  std::vector<double> block;
  for (int64_t first = 0; first < real.size(); first += kBlock) {
    block.resize(std::min<int64_t>(kBlock, real.size() - first));
    real.read<double>(first, block);
    for (const double value : block) {
      if (!std::isfinite(value)) continue;
      summary.min = summary.finite == 0 ? value : std::min(summary.min, value);
      summary.max = summary.finite == 0 ? value : std::max(summary.max, value);
      ++summary.finite;
      sum += value;
      if (std::abs(value) >= threshold) continue;
      squares += static_cast<long double>(value) * value;
      ++squared;
    }
  }
  summary.not_finite = real.size() - summary.finite;
  if (summary.finite > 0) summary.mean = static_cast<double>(sum / summary.finite);
  if (squared > 0) summary.rms = static_cast<double>(std::sqrt(squares / squared));
  return summary;
}

}  // namespace ortx
