// How alike one output is on two sides. The figures of several samples, or of several shards, add up in fixed memory.
#pragma once

#include <array>

#include "engine/check/tolerance.h"

namespace ortx::cli {

// What the user asks of the outputs. Either limit replaces the tolerance.
struct Criteria {
  std::optional<double> min_top1;
  std::optional<double> min_cosine;
  std::optional<double> rtol;
  std::optional<double> atol;

  bool has_limits() const { return min_top1 || min_cosine; }
  bool operator==(const Criteria&) const = default;
};

// Sums over the elements of two values. An element that is the same NaN or infinity in both is left out.
struct Sums {
  double expected_squares = 0;
  double actual_squares = 0;
  double products = 0;
  double error_squares = 0;
  bool comparable = true;  // False if the shapes differ, or an element is finite on one side only.

  double cosine() const;       // 0 if they are not comparable.
  double relative_l2() const;  // Infinite if they are not.
};
Sums sum_up(const Value& expected, const Value& actual);

struct SampleScore {
  std::string name;
  double cosine = 1;
  double relative_l2 = 0;
  int64_t top1_misses = 0;
  std::string fault;  // Why it is out of tolerance, if it is.
};
bool is_worse(const SampleScore& a, const SampleScore& b);

struct OutputFigures {
  static constexpr size_t kWorstKept = 5;
  static constexpr int kBinsPerDecade = 4;
  static constexpr int kLowestDecade = -9;
  static constexpr int kBins = (1 - kLowestDecade) * kBinsPerDecade;

  std::string name;
  bool holds_labels = false;  // Its elements are classes, to be equal, and not scores.
  int64_t samples = 0;
  int64_t out_of_tolerance = 0;  // Samples, as is the next.
  int64_t incomparable = 0;
  int64_t rows = 0;  // Of scores to rank, or of labels.
  int64_t top1_hits = 0;
  int64_t top5_rows = 0;  // Those with more than five classes.
  int64_t top5_hits = 0;
  double min_cosine = 1;
  double cosine_sum = 0;
  double max_relative_l2 = 0;
  double expected_squares = 0;
  double error_squares = 0;
  Ints histogram = Ints(kBins);    // Samples by the logarithm of their relative L2 error. The end bins are open.
  std::vector<SampleScore> worst;  // The worst first.

  void add_sample(const std::string& sample, const Value& expected, const Value& actual, const Tolerance& tolerance);
  void add(const OutputFigures& other);

  std::optional<double> top1_agreement() const;
  std::optional<double> top5_agreement() const;
  double relative_l2() const;  // Of all the samples as one tensor.
};

// Whether an output of this type holds classes. Quantised scores have 16 bits or fewer.
bool is_label_type(DType type);

// A tensor in another type of its family, as float32 in float16 or int64 in int32. Any other value stays as it is.
Value converted(const Value& value, DType type);

}  // namespace ortx::cli
