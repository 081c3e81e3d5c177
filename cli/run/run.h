#pragma once

#include "cli/common/command_line.h"
#include "cli/common/devices.h"
#include "cli/inputs/inputs.h"
#include "cli/steps/step_flags.h"
#include "engine/onnx/import.h"

namespace ortx::cli {

struct RunOptions {
  std::string model;
  ImportOptions import;
  DeviceFlags device;
  InputFlags inputs;
  StepFlags steps;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::string save;
  std::string save_failure;
  int top = 0;
  std::string labels;
  bool per_node = false;
  bool no_compare = false;
  Format format = Format::text;
};

void add_run_command(CommandLine& commands);
ExitCode run_command(const RunOptions& options);

}  // namespace ortx::cli
