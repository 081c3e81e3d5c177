// ortx explain: what a model would launch, and why. It needs no GPU.
#pragma once

#include "cli/common/command_line.h"
#include "cli/common/devices.h"
#include "cli/inputs/inputs.h"
#include "engine/onnx/import.h"

namespace ortx::cli {

struct ExplainOptions {
  std::string model;
  ImportOptions import;
  PlanOptions plan;
  InputFlags inputs;
  std::string target = "sm_90";
  std::string dump_after;
  bool verbose = false;
  Format format = Format::text;
};

void add_explain_command(CommandLine& commands);
ExitCode explain_command(const ExplainOptions& options);

}  // namespace ortx::cli
