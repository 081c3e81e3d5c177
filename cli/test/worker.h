// Cases run in a child process, on threads that share one device. A crash, or a GPU error that poisons the context,
// then costs only that process: the parent never opens the device, and can start another.
#pragma once

#include "cli/test/cases.h"

namespace ortx::cli {

struct WorkerReport {
  std::string device_id;
  std::string device_description;
  std::optional<Failure> refusal;  // The device could not be opened.
  std::vector<size_t> unfinished;  // The cases that were running when the worker ended early,
  std::string cause;               // and why it did.
};

// Runs the `chosen` cases in order, `jobs` at a time, and passes on each result as it comes.
WorkerReport run_in_worker(const std::vector<TestCase>& cases, const std::vector<size_t>& chosen, int jobs,
                           const TestOptions& options, const std::function<void(size_t, CaseResult)>& on_result);

}  // namespace ortx::cli
