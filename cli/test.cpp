// ortx test: runs folders in the ONNX test layout.
#include "cli/test.h"

#include "cli/report/json.h"
#include "cli/report/terminal.h"
#include "cli/stopwatch.h"
#include "cli/testing/junit.h"
#include "cli/testing/worker.h"
#include "engine/support/parallel.h"

namespace ortx::cli {
namespace {

class TestRun {
 public:
  explicit TestRun(const TestOptions& options) : options_(options), cases_(find_cases(options)) {}

  ExitCode run() {
    if (const std::optional<Failure> failure = run_all()) {
      print_error(failure->message);
      return failure->code;
    }
    if (!options_.junit.empty()) write_junit(options_.junit, cases_, device_id_);
    if (options_.format == Format::json)
      print_json(as_json());
    else
      print_summary();
    return count_cases(cases_, Status::failed) > 0 ? ExitCode::finding : ExitCode::fine;
  }

 private:
  std::optional<Failure> run_all() {
    const Progress progress("starting");
    std::vector<size_t> suspects;  // They were running together when a worker died.
    do {
      std::vector<size_t> chosen = suspects.empty() ? waiting() : suspects;
      const int jobs = !suspects.empty() ? 1 : options_.jobs > 0 ? options_.jobs : core_count();
      const WorkerReport report = run_in_worker(
          cases_, chosen, jobs, options_, [&](size_t index, CaseResult result) { record(index, std::move(result)); });
      if (report.refusal) return report.refusal;
      options_.device.name = device_id_ = report.device_id;  // The next worker must not choose again.
      device_description_ = report.device_description;
      if (report.unfinished.size() == 1 && (jobs == 1 || chosen.size() == 1))
        record(report.unfinished.front(), {Status::failed, report.cause});
      else
        suspects = report.unfinished;
      std::erase_if(suspects, [&](size_t index) { return cases_[index].result.has_value(); });
    } while (!waiting().empty());
    print_finished();
    return std::nullopt;
  }

  std::vector<size_t> waiting() const {
    std::vector<size_t> indices;
    for (size_t i = 0; i < cases_.size(); ++i)
      if (!cases_[i].result) indices.push_back(i);
    return indices;
  }

  void record(size_t index, CaseResult result) {
    failed_ += result.status == Status::failed ? 1 : 0;
    cases_[index].result = std::move(result);
    print_finished();
    Progress::show(fmt::format("{} of {} cases, {} failed", printed_, cases_.size(), failed_));
  }

  // Lines come in the order of the cases, however the threads finish.
  void print_finished() {
    for (; printed_ < cases_.size() && cases_[printed_].result; ++printed_) {
      const TestCase& test = cases_[printed_];
      const CaseResult& result = test.result.value();
      const bool notable = result.status != Status::skipped && !result.reason.empty();
      if (options_.format == Format::text && (notable || options_.verbose))
        print_line("{:<7} {}{}{}", name_of(result.status), test.name, result.reason.empty() ? "" : ": ", result.reason);
    }
  }

  void print_summary() const {
    print_line("{} cases on {} in {:.1f} s", cases_.size(), device_description_, stopwatch_.milliseconds() / 1000);
    print_line("{} passed, {} failed, {} skipped", count_cases(cases_, Status::passed),
               count_cases(cases_, Status::failed), count_cases(cases_, Status::skipped));
  }

  Json as_json() const {
    Json report = Json::object({{"device", device_id_}});
    for (const Status status : {Status::passed, Status::failed, Status::skipped})
      report.set(name_of(status), count_cases(cases_, status));
    Json cases = Json::array();
    for (const TestCase& test : cases_) {
      const CaseResult& result = test.result.value();
      cases.push(Json::object({{"name", test.name},
                               {"path", test.folder.string()},
                               {"status", name_of(result.status)},
                               {"reason", result.reason},
                               {"kernels", result.kernels},
                               {"time_ms", result.milliseconds}}));
    }
    report.set("cases", cases);
    return report;
  }

  TestOptions options_;
  std::vector<TestCase> cases_;
  Stopwatch stopwatch_;
  std::string device_id_;
  std::string device_description_;
  size_t printed_ = 0;
  int64_t failed_ = 0;
};

}  // namespace

ExitCode test_command(const TestOptions& options) { return TestRun(options).run(); }

}  // namespace ortx::cli
