// A suite for each model and runtime, with a case for each group of nodes.
#include "cli/coverage/report.h"
#include "cli/report/markup.h"
#include "engine/support/error.h"

namespace ortx::cli {
namespace {

class Suite {
 public:
  explicit Suite(std::string_view name) : name_(markup_text(name)) {}

  // `outcome` is failure, error or skipped, or empty for a case that passed.
  void add(std::string_view name, std::string_view outcome = {}, std::string_view message = {},
           std::string_view detail = {}) {
    ++tests_;
    ++outcomes_[outcome];
    body_ += fmt::format(R"(    <testcase classname="{}" name="{}">)", name_, markup_text(name));
    if (!outcome.empty())
      body_ += fmt::format(R"(<{0} message="{1}">{2}</{0}>)", outcome, markup_text(message), markup_text(detail));
    body_ += "</testcase>\n";
  }

  void print() {
    fmt::print(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n{}  </testsuite>\n",
        name_, tests_, outcomes_["failure"], outcomes_["error"], outcomes_["skipped"], body_);
  }

 private:
  std::string name_;
  std::string body_;
  int64_t tests_ = 0;
  std::map<std::string_view, int64_t> outcomes_;
};

void print_result(const ModelCoverage& model, const Coverage& result, bool is_judged) {
  Suite suite(title_of(model, result));
  const auto outcome = [&](bool is_old) { return is_old || !is_judged ? "skipped" : "failure"; };
  std::string advice;
  for (const auto& [label, text] : remarks_on(result)) advice += fmt::format("; {}: {}", label, text);
  suite.add("loads", result.refusal.empty() ? "" : outcome(result.refusal_is_old), result.refusal,
            result.refusal + advice);
  for (const NodeGroup& group : group_nodes(result))
    suite.add(group.description(), group.example->is_gap() ? outcome(group.is_old) : "", group.description(),
              some_names(group, is_gap(group.status())) + advice);
  suite.print();
}

}  // namespace

void print_junit(const CoverageReport& report) {
  fmt::print("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ortx coverage\">\n");
  for (const ModelCoverage& model : report.models) {
    for (size_t r = 0; r < model.results.size(); ++r) print_result(model, model.results[r], r < report.judged);
    if (!model.failure) continue;
    Suite suite(model.path);
    suite.add("loads", "error", model.failure->message);
    suite.print();
  }
  fmt::print("</testsuites>\n");
}

}  // namespace ortx::cli
