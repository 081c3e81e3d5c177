#include "engine/check/compare.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/check/scales.h"
#include "engine/check/summary.h"

namespace ortx {
namespace {

constexpr int64_t kBlock = 4096;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Peak {
  double error = 0;
  int64_t index = -1;

  void offer(double candidate, int64_t at) {
    if (candidate > error) *this = {candidate, at};
  }
};

class Tally {
 public:
  Tally(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance, const Tensor& noise)
      : actual_(actual), expected_(expected) {
    result_.elements = actual.size();
    result_.exact = !is_float(actual.type());
    if (result_.exact) return;
    tolerance_ = tolerance;
    if (tolerance.rms_share > 0)
      scales_.emplace(expected, tolerance, noise.shape() == expected.shape() ? noise : Tensor{});
  }

  void add_strings() {
    for (int64_t i = 0; i < actual_.size(); ++i)
      if (actual_.strings()[i] != expected_.strings()[i]) add_outlier(1, i);
  }

  template <Wide T>
  void add_numbers() {
    std::vector<T> actual;
    std::vector<T> expected;
    for (int64_t first = 0; first < actual_.size(); first += kBlock) {
      actual.resize(std::min<int64_t>(kBlock, actual_.size() - first));
      expected.resize(actual.size());
      actual_.read<T>(first, actual);
      expected_.read<T>(first, expected);
      // A long double holds every 64-bit integer, and the square of every double.
      for (int64_t i = 0; i < std::ssize(actual); ++i) add(actual[i], expected[i], first + i);
    }
  }

  Comparison finish() {
    result_.absolute = locate(absolute_);
    result_.relative = locate(relative_);
    result_.worst = locate(worst_);
    result_.tolerance = tolerance_;
    if (scales_) {
      const bool has_worst = worst_.index >= 0;
      const double scale = has_worst ? scales_->of(worst_.index, expected_.at<double>(worst_.index)) : scales_->whole();
      result_.tolerance.atol += std::exchange(result_.tolerance.rms_share, 0) * scale;
    }
    if (squared_error_ > 0) result_.relative_l2 = static_cast<double>(std::sqrt(squared_error_ / squared_expected_));
    return result_;
  }

 private:
  void add(long double actual, long double expected, int64_t index) {
    if (!std::isfinite(actual) || !std::isfinite(expected)) {
      if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return;
      ++result_.not_finite_on_one_side;
      add_outlier(kInfinity, index);
      return;
    }
    squared_expected_ += expected * expected;
    if (actual == expected) return;
    const long double difference = actual - expected;
    squared_error_ += difference * difference;
    const auto error = static_cast<double>(std::abs(difference));
    const auto size = static_cast<double>(std::abs(expected));
    absolute_.offer(error, index);
    if (size > 0) relative_.offer(error / size, index);
    const double scale = scales_ ? scales_->of(index, size) : 0;
    const double allowed = tolerance_.atol + tolerance_.rms_share * scale + tolerance_.rtol * size;
    result_.strain = std::max(result_.strain, allowed > 0 ? error / allowed : error);
    if (error > allowed) add_outlier(error - allowed, index);
  }

  void add_outlier(double excess, int64_t index) {
    ++result_.out_of_tolerance;
    worst_.offer(excess, index);
  }

  Extreme locate(const Peak& peak) const {
    if (peak.index < 0) return {};
    Ints index(actual_.rank());
    for (int64_t axis = actual_.rank() - 1, rest = peak.index; axis >= 0; rest /= actual_.shape()[axis--])
      index[axis] = rest % actual_.shape()[axis];
    return {peak.error, index, describe_element(actual_, peak.index), describe_element(expected_, peak.index)};
  }

  const Tensor& actual_;
  const Tensor& expected_;
  Tolerance tolerance_;
  std::optional<Scales> scales_;
  Comparison result_;
  Peak absolute_;
  Peak relative_;
  Peak worst_;
  long double squared_error_ = 0;
  long double squared_expected_ = 0;
};

Comparison mismatch(const Value& actual, const Value& expected) {
  return {.mismatch = fmt::format("found {}, expected {}", describe(actual), describe(expected))};
}

Comparison compare_tensors(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance,
                           const Value& noise) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) return mismatch(actual, expected);
  const Tensor real_actual = as_real(actual);
  const Tensor real_expected = as_real(expected);
  Tally tally(real_actual, real_expected, tolerance, noise.is_tensor() ? noise.tensor() : Tensor{});
  switch (info(real_actual.type()).category) {
    case Category::string: tally.add_strings(); break;
    case Category::floating: tally.add_numbers<double>(); break;
    case Category::unsigned_integer: tally.add_numbers<uint64_t>(); break;
    default: tally.add_numbers<int64_t>();
  }
  return tally.finish();
}

Comparison compare_sequences(std::span<const Tensor> actual, std::span<const Tensor> expected,
                             const Tolerance& tolerance, const Value& noise) {
  const bool has_noise = noise.is_sequence() && noise.sequence().size() == actual.size();
  Comparison worst;
  for (size_t i = 0; i < actual.size(); ++i) {
    Comparison comparison =
        compare_tensors(actual[i], expected[i], tolerance, has_noise ? noise.sequence()[i] : Value{});
    comparison.item = i;
    if (!comparison.ok()) return comparison;
    if (i == 0 || comparison.absolute.error > worst.absolute.error) worst = comparison;
  }
  return worst;
}

std::string describe_fault(const Comparison& comparison) {
  if (!comparison.mismatch.empty()) return comparison.mismatch;
  if (comparison.out_of_tolerance == 0)
    return fmt::format("the relative L2 error is {:.3g}, over the limit of {:.3g}", comparison.relative_l2,
                       comparison.tolerance.relative_l2);
  std::string text = fmt::format("{} of {} elements differ", comparison.out_of_tolerance, comparison.elements);
  if (!comparison.exact)
    text += fmt::format(" (rtol {:.3g}, atol {:.3g})", comparison.tolerance.rtol, comparison.tolerance.atol);
  if (comparison.not_finite_on_one_side > 0)
    text += fmt::format(", {} by a NaN or an infinity", comparison.not_finite_on_one_side);
  const Extreme& worst = comparison.worst;
  return fmt::format("{}; at {} found {}, expected {}", text, describe(worst.index), worst.actual, worst.expected);
}

}  // namespace

Comparison compare_values(const Value& actual, const Value& expected, const Tolerance& tolerance, const Value& noise) {
  if (actual.is_none() && expected.is_none()) return {};
  if (actual.is_tensor() && expected.is_tensor())
    return compare_tensors(actual.tensor(), expected.tensor(), tolerance, noise);
  if (actual.is_sequence() && expected.is_sequence() && actual.sequence().size() == expected.sequence().size())
    return compare_sequences(actual.sequence(), expected.sequence(), tolerance, noise);
  return mismatch(actual, expected);
}

std::string describe(const Value& value) {
  if (value.is_none()) return "nothing";
  return value.is_tensor() ? describe(value.tensor()) : fmt::format("sequence of {}", value.sequence().size());
}

std::string describe(const Comparison& comparison) {
  if (comparison.ok()) return {};
  const std::string fault = describe_fault(comparison);
  return comparison.item ? fmt::format("item {}: {}", *comparison.item, fault) : fault;
}

std::string describe_element(const Tensor& tensor, int64_t index) {
  switch (info(tensor.type()).category) {
    case Category::string: return fmt::format("\"{}\"", tensor.strings()[index]);
    case Category::boolean: return tensor.at<int64_t>(index) != 0 ? "true" : "false";
    case Category::unsigned_integer: return fmt::to_string(tensor.at<uint64_t>(index));
    case Category::signed_integer: return fmt::to_string(tensor.at<int64_t>(index));
    case Category::complex: {
      const Tensor parts = as_real(tensor);
      return fmt::format("{:.7g}{:+.7g}i", parts.at<double>(2 * index), parts.at<double>(2 * index + 1));
    }
    default: return fmt::format("{:.{}g}", tensor.at<double>(index), tensor.type() == DType::f64 ? 15 : 7);
  }
}

}  // namespace ortx
