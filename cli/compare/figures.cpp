#include "cli/compare/figures.h"

#include <algorithm>
#include <cmath>

#include "engine/check/compare.h"

namespace ortx::cli {
namespace {

constexpr int64_t kChunk = 4096;
constexpr int64_t kTopFew = 5;

std::span<const Tensor> tensors_in(const Value& value) {
  if (value.is_tensor()) return {&value.tensor(), 1};
  return value.is_sequence() ? value.sequence() : std::span<const Tensor>{};
}

// A complex element counts as its two parts.
Tensor as_real(const Tensor& tensor) {
  if (info(tensor.type()).category != Category::complex) return tensor;
  return {tensor.type() == DType::c64 ? DType::f32 : DType::f64, {2 * tensor.size()}, tensor.storage()};
}

void add_pair(Sums& sums, double expected, double actual) {
  if (!std::isfinite(expected) || !std::isfinite(actual)) {
    sums.comparable &= expected == actual || (std::isnan(expected) && std::isnan(actual));
    return;
  }
  sums.expected_squares += expected * expected;
  sums.actual_squares += actual * actual;
  sums.products += expected * actual;
  sums.error_squares += (actual - expected) * (actual - expected);
}

void add_tensors(Sums& sums, const Tensor& expected, const Tensor& actual) {
  if (expected.type() == DType::string) {
    for (int64_t i = 0; i < expected.size(); ++i) add_pair(sums, 1, expected.strings()[i] == actual.strings()[i]);
    return;
  }
  Doubles ours(kChunk);
  Doubles theirs(kChunk);
  for (int64_t first = 0; first < expected.size(); first += kChunk) {
    const auto count = std::min<int64_t>(kChunk, expected.size() - first);
    expected.read<double>(first, std::span(ours).first(count));
    actual.read<double>(first, std::span(theirs).first(count));
    for (int64_t i = 0; i < count; ++i) add_pair(sums, ours[i], theirs[i]);
  }
}

bool have_one_form(const Tensor& a, const Tensor& b) {
  const auto family = [](DType type) { return kRealTypes.contains(type) ? Category::none : info(type).category; };
  return a.shape() == b.shape() && family(a.type()) == family(b.type());
}

// The last axis that is longer than 1, as in [batch, classes, 1, 1]. The first of several axes is the batch.
int64_t class_count(const Tensor& scores) {
  for (int64_t axis = scores.rank() - 1; axis >= (scores.rank() > 1 ? 1 : 0); --axis)
    if (const int64_t size = scores.shape()[axis]; size != 1) return size;
  return 1;
}

// `actual` is null if it has another form, and then no row agrees.
void rank_rows(OutputFigures& figures, const Tensor& expected, const Tensor* actual) {
  const int64_t classes = class_count(expected);
  if (classes < 2 || !kRealTypes.contains(expected.type())) return;
  const int64_t rows = expected.size() / classes;
  figures.rows += rows;
  if (classes > kTopFew) figures.top5_rows += rows;

  Doubles scores(classes);
  for (int64_t row = 0; actual && row < rows; ++row) {
    expected.read<double>(row * classes, scores);
    const int64_t best = std::ranges::max_element(scores) - scores.begin();
    actual->read<double>(row * classes, scores);
    int64_t ahead = 0;  // Of equal scores the first wins, as in ArgMax.
    for (int64_t i = 0; i < classes; ++i)
      ahead += i != best && !(scores[i] < scores[best] || (scores[i] == scores[best] && i > best));
    figures.top1_hits += ahead == 0;
    figures.top5_hits += classes > kTopFew && ahead < kTopFew;
  }
}

void match_labels(OutputFigures& figures, const Tensor& expected, const Tensor* actual) {
  figures.rows += expected.size();
  for (int64_t i = 0; actual && i < expected.size(); ++i)
    figures.top1_hits += expected.type() == DType::string ? expected.strings()[i] == actual->strings()[i]
                                                          : expected.at<int64_t>(i) == actual->at<int64_t>(i);
}

int64_t bin_of(double relative_l2) {
  const double position = (std::log10(relative_l2) - OutputFigures::kLowestDecade) * OutputFigures::kBinsPerDecade;
  return static_cast<int64_t>(std::clamp<double>(position, 0, OutputFigures::kBins - 1));
}

double root_of_ratio(double error_squares, double expected_squares) {
  if (error_squares == 0) return 0;
  const double ratio = error_squares / expected_squares;
  return std::isnan(ratio) ? INFINITY : std::sqrt(ratio);
}

std::optional<double> share(int64_t hits, int64_t rows) {
  return rows > 0 ? std::optional(static_cast<double>(hits) / static_cast<double>(rows)) : std::nullopt;
}

}  // namespace

double Sums::cosine() const {
  if (!comparable) return 0;
  if (error_squares == 0) return 1;
  const double value = products / std::sqrt(expected_squares) / std::sqrt(actual_squares);
  return std::isnan(value) ? 0 : std::clamp(value, -1.0, 1.0);
}

double Sums::relative_l2() const { return comparable ? root_of_ratio(error_squares, expected_squares) : INFINITY; }

Sums sum_up(const Value& expected, const Value& actual) {
  const std::span<const Tensor> ours = tensors_in(expected);
  const std::span<const Tensor> theirs = tensors_in(actual);
  Sums sums{.comparable = std::ranges::equal(ours, theirs, have_one_form)};
  for (size_t i = 0; i < ours.size() && sums.comparable; ++i) add_tensors(sums, as_real(ours[i]), as_real(theirs[i]));
  return sums;
}

// The name breaks ties, so that shards and one process agree.
bool is_worse(const SampleScore& a, const SampleScore& b) {
  const auto key = [](const SampleScore& score) {
    return std::tuple(score.fault.empty(), score.cosine, -score.relative_l2, std::string_view(score.name));
  };
  return key(a) < key(b);
}

void OutputFigures::add_sample(const std::string& sample, const Value& expected, const Value& actual,
                               const Tolerance& tolerance) {
  const Sums sums = sum_up(expected, actual);
  const Comparison comparison = compare_values(actual, expected, tolerance);
  OutputFigures one{.samples = 1,
                    .out_of_tolerance = comparison.ok() ? 0 : 1,
                    .incomparable = sums.comparable ? 0 : 1,
                    .min_cosine = sums.cosine(),
                    .cosine_sum = sums.cosine(),
                    .max_relative_l2 = sums.relative_l2(),
                    .expected_squares = sums.comparable ? sums.expected_squares : 0,
                    .error_squares = sums.comparable ? sums.error_squares : 0};
  ++one.histogram[bin_of(sums.relative_l2())];
  if (expected.is_tensor())
    (holds_labels ? match_labels : rank_rows)(one, expected.tensor(), sums.comparable ? &actual.tensor() : nullptr);
  one.worst.push_back({.name = sample,
                       .cosine = sums.cosine(),
                       .relative_l2 = sums.relative_l2(),
                       .top1_misses = one.rows - one.top1_hits,
                       .fault = describe(comparison)});
  add(one);
}

void OutputFigures::add(const OutputFigures& other) {
  samples += other.samples;
  out_of_tolerance += other.out_of_tolerance;
  incomparable += other.incomparable;
  rows += other.rows;
  top1_hits += other.top1_hits;
  top5_rows += other.top5_rows;
  top5_hits += other.top5_hits;
  min_cosine = std::min(min_cosine, other.min_cosine);
  cosine_sum += other.cosine_sum;
  max_relative_l2 = std::max(max_relative_l2, other.max_relative_l2);
  expected_squares += other.expected_squares;
  error_squares += other.error_squares;
  std::ranges::transform(histogram, other.histogram, histogram.begin(), std::plus{});

  worst.insert(worst.end(), other.worst.begin(), other.worst.end());
  std::ranges::sort(worst, is_worse);
  worst.resize(std::min(worst.size(), kWorstKept));
}

std::optional<double> OutputFigures::top1_agreement() const { return share(top1_hits, rows); }
std::optional<double> OutputFigures::top5_agreement() const { return share(top5_hits, top5_rows); }

double OutputFigures::relative_l2() const {
  return incomparable > 0 ? INFINITY : root_of_ratio(error_squares, expected_squares);
}

bool is_label_type(DType type) {
  return type == DType::boolean || type == DType::string || (is_integer(type) && bits_of(type) > 16);
}

Value converted(const Value& value, DType type) {
  if (!value.is_tensor() || value.tensor().type() == type) return value;
  const Tensor& tensor = value.tensor();
  if (is_float(tensor.type()) && is_float(type)) return Tensor::of(type, tensor.shape(), tensor.to<double>());
  if (is_integer(tensor.type()) && is_integer(type) && is_label_type(type))
    return Tensor::of(type, tensor.shape(), tensor.to<int64_t>());
  return value;
}

}  // namespace ortx::cli
