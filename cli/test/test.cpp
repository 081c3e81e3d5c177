// ortx test: runs folders in the ONNX test layout.
#include "cli/test/test.h"

#include "cli/common/stopwatch.h"
#include "cli/report/terminal.h"
#include "cli/test/report.h"
#include "cli/test/worker.h"
#include "engine/files/atomic_write.h"
#include "engine/support/parallel.h"

namespace ortx::cli {
namespace {

class TestRun {
 public:
  explicit TestRun(const TestOptions& options) : options_(options), cases_(find_cases(options)) {
    if (!options.shard) return;
    Strings names;
    for (const TestCase& test : cases_) names.push_back(test.name);
    shard_ = take_shard(*options.shard, names);
    const std::vector<TestCase> all = std::exchange(cases_, {});
    for (const int64_t position : shard_->positions) cases_.push_back(all[position]);
  }

  ExitCode run() {
    if (const std::optional<Failure> failure = run_all()) {
      print_error(failure->message);
      return failure->code;
    }
    const TestReport report{device_id_, cases_, shard_};
    if (!options_.junit.empty()) write_file(options_.junit, {junit_text(report)});
    if (options_.format == Format::text)
      print_totals(report, fmt::format("{} in {:.1f} s", device_description_, stopwatch_.milliseconds() / 1000));
    else
      print_report(report, options_.format, options_.verbose);
    return report.exit_code();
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
    for (; printed_ < cases_.size() && cases_[printed_].result; ++printed_)
      if (options_.format == Format::text) print_case(cases_[printed_], options_.verbose);
  }

  TestOptions options_;
  std::vector<TestCase> cases_;
  std::optional<ShardPart> shard_;
  Stopwatch stopwatch_;
  std::string device_id_;
  std::string device_description_;
  size_t printed_ = 0;
  int64_t failed_ = 0;
};

}  // namespace

ExitCode test_command(const TestOptions& options) { return TestRun(options).run(); }

}  // namespace ortx::cli
