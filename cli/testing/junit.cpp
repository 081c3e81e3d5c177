#include "cli/testing/junit.h"

#include <fmt/format.h>

#include "cli/report/markup.h"
#include "engine/files/atomic_write.h"

namespace ortx::cli {

void write_junit(const std::filesystem::path& path, const std::vector<TestCase>& cases, std::string_view device) {
  std::string body;
  double milliseconds = 0;
  for (const TestCase& test : cases) {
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
  const std::string suite =
      fmt::format(R"(  <testsuite name="ortx on {}" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}">)",
                  markup_text(device), cases.size(), count_cases(cases, Status::failed),
                  count_cases(cases, Status::skipped), milliseconds / 1000);
  write_file(path, {"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n", suite, "\n", body,
                    "  </testsuite>\n</testsuites>\n"});
}

}  // namespace ortx::cli
