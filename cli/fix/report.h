#pragma once

#include "cli/coverage/report.h"
#include "cli/fix/search.h"
#include "engine/check/compare.h"

namespace ortx::cli {

struct FixReport {
  std::string path;
  Model original;
  coverage::Assessment before;
  Rewritten result;
  Strings obstacles;
  Values inputs;
  std::vector<Comparison> comparisons;  // One for each output.
  Strings written;

  bool verified() const;
  ExitCode exit_code() const;
};

void print_report(const FixReport& report);
Json report_json(const FixReport& report);

}  // namespace ortx::cli
