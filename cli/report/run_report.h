#pragma once

#include "cli/near_ties.h"
#include "cli/report/run_header.h"
#include "engine/check/compare.h"
#include "engine/check/summary.h"

namespace ortx::cli {

// One output against one source of truth.
struct Check {
  std::string_view against;  // "reference" or "data"
  Comparison comparison;
  std::optional<Ties> ties;
  bool excused = false;  // Only near ties differ, in a precision that the user lowered.

  bool ok() const { return excused || comparison.ok(); }
};

struct OutputReport {
  Value value;
  std::optional<Summary> summary;  // For a numeric tensor.
  std::vector<Check> checks;

  bool ok() const;
};

struct RunReport {
  RunHeader header;
  std::vector<OutputReport> outputs;
  std::string why_not_compared;
  int64_t kernels = 0;
  double run_ms = 0;
  std::optional<double> reference_ms;

  bool compared() const;
  bool ok() const;  // No comparison failed.
};

void print_report(const RunReport& report);
Json report_json(const RunReport& report);

}  // namespace ortx::cli
