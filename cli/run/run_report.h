#pragma once

#include "cli/report/run_header.h"
#include "cli/run/near_ties.h"
#include "cli/run/per_node/diagnosis.h"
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
  double run_ms = 0;
  std::optional<double> reference_ms;
  std::optional<PerNode> per_node;

  bool compared() const;
  bool outputs_ok() const;
  bool ok() const;  // No comparison failed, of an output or of a kernel.
};

std::string verdict_of(const RunReport& report);
using ortx::describe;
std::string describe(const Check& check);

void print_html(const RunReport& report);
void print_report(const RunReport& report);
Json report_json(const RunReport& report);

}  // namespace ortx::cli
