#pragma once

#include <algorithm>
#include <functional>
#include <numeric>

#include "cli/common/stopwatch.h"
#include "engine/values/value.h"

namespace ortx::cli {

class Timings {
 public:
  // Calls `run` at least `runs` times, and until `milliseconds` have passed. Its results are dropped outside the timed
  // part, and before the next call, so that every run finds the same memory free.
  Timings(const std::function<Values()>& run, int64_t runs, double milliseconds) {
    for (const Stopwatch total; count() < runs || total.milliseconds() < milliseconds;) {
      const Stopwatch stopwatch;
      const Values results = run();
      sorted_.push_back(stopwatch.milliseconds());
    }
    std::ranges::sort(sorted_);
  }

  void add(double milliseconds) { sorted_.insert(std::ranges::upper_bound(sorted_, milliseconds), milliseconds); }
  void add(const Timings& other) {
    const auto added = sorted_.insert(sorted_.end(), other.sorted_.begin(), other.sorted_.end());
    std::ranges::inplace_merge(sorted_, added);
  }

  int64_t count() const { return std::ssize(sorted_); }
  double min() const { return sorted_.front(); }
  double median() const { return std::midpoint(sorted_[(count() - 1) / 2], sorted_[count() / 2]); }
  double p99() const { return sorted_[ceil_div(count() * 99, 100) - 1]; }
  double mean() const { return std::accumulate(sorted_.begin(), sorted_.end(), 0.0) / static_cast<double>(count()); }

 private:
  std::vector<double> sorted_;
};

}  // namespace ortx::cli
