#pragma once

#include "cli/common/command_line.h"
#include "cli/common/devices.h"
#include "cli/inputs/inputs.h"
#include "cli/steps/step_flags.h"
#include "engine/onnx/import.h"

namespace ortx::cli {

struct BenchOptions {
  std::string model;
  ImportOptions import;
  DeviceFlags device;
  InputFlags inputs;
  StepFlags steps;
  double seconds = 0.3;
  std::optional<int64_t> runs;  // In place of `seconds`.
  std::optional<int64_t> warmup;
  Strings later_dims;  // Like InputFlags::dims.
  Strings varied;      // NAME=LO:HI
  std::optional<int> streams;
  bool profile = false;
  std::string trace;
  Format format = Format::text;
};

void add_bench_command(CommandLine& commands);
ExitCode bench_command(const BenchOptions& options);

}  // namespace ortx::cli
