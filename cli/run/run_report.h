#pragma once

#include "cli/report/run_header.h"
#include "cli/run/judge/near_ties.h"
#include "cli/run/judge/unchecked.h"
#include "cli/run/per_node/diagnosis.h"
#include "cli/run/top.h"
#include "cli/steps/step_report.h"
#include "engine/check/compare.h"
#include "engine/check/summary.h"

namespace ortx::cli {

// What was allowed for, in a check that passes.
enum class Allowance : uint8_t {
  none,
  near_ties,  // Only those differ, in a precision that the user lowered.
  float32,    // The reference did not round to 16 bits between its nodes.
  decisions,  // The reference took the device's neighbouring codes and tied rows.
  sensitive,  // The reference itself moves as far when rounding flips its decisions.
  drift,      // The reference, in 16 bits, is itself as far from the graph in float32.
};

// One output against one source of truth.
struct Check {
  std::string_view against;  // "reference" or "data"
  Comparison comparison;
  std::optional<Ties> ties;
  Allowance allowance = Allowance::none;
  bool excused = false;         // It passes although its comparison fails.
  std::string cause;            // Where a failure starts, if that is known.
  std::optional<int64_t> step;  // With --steps. The first is 1.

  void excuse(Allowance reason) {
    excused = true;
    allowance = reason;
  }
  bool ok() const { return excused || comparison.ok(); }
};

struct OutputReport {
  Value value;
  std::optional<Summary> summary;  // For a numeric tensor.
  std::vector<Check> checks;
  std::optional<TopRows> top;
  std::vector<Doubles> by_step;  // With --steps, for an output of a few numbers.

  bool ok() const;
};

// What a random node reads. Nothing after that node would show a fault in it.
struct OperandReport {
  std::string name;
  std::shared_ptr<const Origin> reader;
  Check check;
};

struct RunReport {
  RunHeader header;
  std::vector<OutputReport> outputs;
  std::vector<OperandReport> operands;
  std::vector<Unchecked> unchecked;
  std::string why_not_compared;
  double run_ms = 0;
  std::optional<double> reference_ms;
  std::optional<PerNode> per_node;
  std::optional<StepReport> steps;

  bool compared() const;
  bool outputs_ok() const;
  bool ok() const;  // No comparison failed, of an output or of a kernel.
};

std::string verdict_of(const RunReport& report);
using ortx::describe;
std::string describe(const Check& check);
// The cache tensor that stands for all in a report: the first to fail, or else the closest to its limits.
size_t worst_of(const RunReport& report, const std::vector<size_t>& outputs);
std::string describe(const OperandReport& operand);
Strings describe_top(const TopRows& rows);  // A line for each entry, of a few rows.

void print_html(const RunReport& report);
void print_report(const RunReport& report);
Json report_json(const RunReport& report);

}  // namespace ortx::cli
