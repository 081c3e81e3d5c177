#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <spdlog/spdlog.h>

#include <cstdio>

#include "tests/support/devices.h"

namespace {

int passed = 0;
int failed = 0;
int skipped = 0;  // Those that wanted a GPU and had none, unless what they could check without one failed.

struct Tally final : doctest::IReporter {
  explicit Tally(const doctest::ContextOptions&) {}

  void test_case_start(const doctest::TestCaseData&) override { ortx::test::case_state() = {}; }
  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    ++(!stats.testCaseSuccess ? failed : ortx::test::case_state().skipped_gpu ? skipped : passed);
  }
  void test_run_end(const doctest::TestRunStats&) override {}
  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData&) override {}
  void log_message(const doctest::MessageData&) override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}
};
REGISTER_LISTENER("tally", 1, Tally);

}  // namespace

int main(int argc, char** argv) {
  spdlog::set_level(spdlog::level::warn);
  const int status = doctest::Context(argc, argv).run();
  for (const auto& [what, runs] : ortx::test::library_runs()) std::printf("%s ran %d cases\n", what.c_str(), runs);
  std::printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
  return status;
}
