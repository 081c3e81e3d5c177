#pragma once

#include "cli/common/command_line.h"
#include "cli/inputs/inputs.h"
#include "engine/onnx/import.h"

namespace ortx::cli {

struct FixOptions {
  std::string model;
  std::string against = "ortx";
  std::string output;
  std::optional<int> opset;
  bool no_cudnn = false;
  std::optional<double> rtol;
  std::optional<double> atol;
  ImportOptions import;
  InputFlags inputs;
  Format format = Format::text;
};

void add_fix_command(CommandLine& commands);
ExitCode fix_command(const FixOptions& options);

}  // namespace ortx::cli
