#include "cli/test/report.h"

#include <algorithm>

#include "cli/report/markup.h"
#include "cli/report/page.h"
#include "cli/report/terminal.h"
#include "cuda_ops/libraries/libraries.h"

namespace ortx::cli {
namespace {

constexpr std::array kStatuses{Status::passed, Status::failed, Status::skipped};

bool is_notable(const CaseResult& result) { return result.status != Status::skipped && !result.reason.empty(); }

std::string totals_of(const TestReport& report) {
  Strings counts;
  for (const Status status : kStatuses)
    counts.push_back(fmt::format("{} {}", count_cases(report.cases, status), name_of(status)));
  return fmt::to_string(fmt::join(counts, ", "));
}

// Failures come first.
Table table_of(const TestReport& report, bool all) {
  Table table{{"Status", "Case", "Reason"}};
  for (const Status status : {Status::failed, Status::passed, Status::skipped})
    for (const TestCase& test : report.cases)
      if (test.result->status == status && (all || is_notable(*test.result)))
        table.push_back({std::string(name_of(status)), test.name, test.result->reason});
  return table.size() > 1 ? table : Table{};
}

Json json_of(const TestReport& report) {
  Json json = Json::object({{"device", report.device}});
  for (const Status status : kStatuses) json.set(name_of(status), count_cases(report.cases, status));
  Json cases = Json::array();
  for (const TestCase& test : report.cases) {
    const CaseResult& result = test.result.value();
    cases.push(Json::object({{"name", test.name},
                             {"path", test.folder.string()},
                             {"status", name_of(result.status)},
                             {"reason", result.reason},
                             {"kernels", result.kernels},
                             {"cudnn_nodes", result.cudnn_nodes},
                             {"cublas_nodes", result.cublas_nodes},
                             {"time_ms", result.milliseconds}}));
  }
  json.set("cases", cases);
  if (report.shard) json.set("shard", report.shard->json());
  return json;
}

}  // namespace

void print_case(const TestCase& test, bool verbose) {
  const CaseResult& result = test.result.value();
  if (verbose || is_notable(result))
    print_line("{:<7} {}{}{}", name_of(result.status), test.name, result.reason.empty() ? "" : ": ", result.reason);
}

void print_totals(const TestReport& report, std::string_view where) {
  print_line("{} cases on {}", report.cases.size(), where);
  for (const auto& [library, nodes] :
       {std::pair{cuda::kCudnn, &CaseResult::cudnn_nodes}, {cuda::kCublas, &CaseResult::cublas_nodes}})
    if (const auto count =
            std::ranges::count_if(report.cases, [&](const TestCase& test) { return (*test.result).*nodes > 0; }))
      print_line("{} ran in {} of them", library, count);
  print_line(totals_of(report));
}

void print_report(const TestReport& report, Format format, bool verbose) {
  const std::string title = fmt::format("Tests on {}", report.device);
  switch (format) {
    case Format::text:
      for (const TestCase& test : report.cases) print_case(test, verbose);
      return print_totals(report, report.device);
    case Format::json: return print_json(json_of(report));
    case Format::markdown:
      return fmt::print("# {}\n\n**{}**\n\n{}", markdown_text(title), totals_of(report),
                        markdown_table(table_of(report, verbose)));
    case Format::junit: return fmt::print("{}", junit_text(report));
    case Format::html:
      begin_page(title);
      fmt::print("<p class=\"verdict {}\">{}</p>\n", report.exit_code() == ExitCode::fine ? "passed" : "failed",
                 totals_of(report));
      print_html_table(table_of(report, true));
      return end_page();
  }
}

std::string junit_text(const TestReport& report) {
  std::string body;
  double milliseconds = 0;
  for (const TestCase& test : report.cases) {
    const CaseResult& result = test.result.value();
    milliseconds += result.milliseconds;
    body += fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.3f}">)",
                        markup_text(test.folder.parent_path().filename().string()), markup_text(test.name),
                        result.milliseconds / 1000);
    if (result.status != Status::passed)
      body += fmt::format(R"(<{} message="{}"/>)", result.status == Status::failed ? "failure" : "skipped",
                          markup_text(result.reason));
    body += "</testcase>\n";
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="ortx on {}" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}">
{}  </testsuite>
</testsuites>
)",
                     markup_text(report.device), report.cases.size(), count_cases(report.cases, Status::failed),
                     count_cases(report.cases, Status::skipped), milliseconds / 1000, body);
}

TestReport read_test_report(const Json& json) {
  TestReport report{json.get<std::string>("device")};
  for (const Json& item : json.at("cases").items()) {
    const auto word = item.get<std::string>("status");
    const auto* status = std::ranges::find_if(kStatuses, [&](Status known) { return name_of(known) == word; });
    if (status == kStatuses.end()) throw ModelError("\"{}\" is not the status of a case", word);
    report.cases.push_back(
        {item.get<std::string>("name"), item.get<std::string>("path"),
         CaseResult{*status, item.get<std::string>("reason"), item.get<int64_t>("kernels"), item.get("time_ms", 0.0),
                    item.get<int64_t>("cudnn_nodes", 0), item.get<int64_t>("cublas_nodes", 0)}});
  }
  return report;
}

}  // namespace ortx::cli
