// What `ortx test` found, in each format.
#pragma once

#include "cli/test/cases.h"

namespace ortx::cli {

// Every case has its result.
struct TestReport {
  std::string device;
  std::vector<TestCase> cases;
  std::optional<ShardPart> shard;

  ExitCode exit_code() const { return count_cases(cases, Status::failed) > 0 ? ExitCode::finding : ExitCode::fine; }
};

// As text, these two come apart so that lines can be printed as their cases finish.
void print_case(const TestCase& test, bool verbose);
void print_totals(const TestReport& report, std::string_view where);

void print_report(const TestReport& report, Format format, bool verbose);
std::string junit_text(const TestReport& report);

TestReport read_test_report(const Json& json);  // Without its shard.

}  // namespace ortx::cli
