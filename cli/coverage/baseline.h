// --baseline: the gaps that an earlier JSON report already had.
#pragma once

#include <filesystem>

#include "cli/coverage/report.h"

namespace ortx::cli {

struct EarlierResult {
  std::string runtime;
  bool refused = false;
  std::map<std::string, std::multiset<std::string>> gaps;  // The names of the nodes, by status and operator.
};

using Baseline = std::map<std::string, std::vector<EarlierResult>>;  // By the model's path.

Baseline read_baseline(const std::filesystem::path& path);  // Throws ModelError.
void apply_baseline(const Baseline& baseline, CoverageReport& report);

}  // namespace ortx::cli
