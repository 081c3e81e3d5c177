// Folders in the ONNX test layout.
#pragma once

#include <filesystem>

#include "cli/test/test.h"

namespace ortx::cli {

enum class Status : uint8_t { passed, failed, skipped };

struct CaseResult {
  Status status = Status::failed;
  std::string reason;  // For a case that passed, the nodes that fell back to the CPU.
  int64_t kernels = 0;
  double milliseconds = 0;
  int64_t cudnn_nodes = 0;
  int64_t cublas_nodes = 0;
};

struct TestCase {
  std::string name;  // Its path below the folder that it was found in.
  std::filesystem::path folder;
  std::optional<CaseResult> result;  // Once it has run, or if it is skipped.
};

std::string_view name_of(Status status);
int64_t count_cases(const std::vector<TestCase>& cases, Status status);

// Throws ModelError if a folder holds no case.
std::vector<TestCase> find_cases(const TestOptions& options);

// Throws if the case cannot run.
CaseResult run_case(const TestCase& test, const std::shared_ptr<Device>& device, const TestOptions& options);

}  // namespace ortx::cli
