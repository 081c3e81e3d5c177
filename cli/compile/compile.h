// ortx compile: the kernels that a model needs, in a file, so that running it needs no NVRTC. It needs no GPU.
#pragma once

#include "cli/common/command_line.h"
#include "cli/inputs/inputs.h"
#include "engine/onnx/import.h"
#include "engine/plan/options.h"

namespace ortx::cli {

struct CompileOptions {
  std::string model;
  std::string output;
  Strings targets;  // sm_90, sm_90:114 or cuda:0
  Strings varied;   // NAME=LO:HI
  Strings merged;   // Other kernel files.
  ImportOptions import;
  PlanOptions plan;
  InputFlags inputs;
  Format format = Format::text;
};

void add_compile_command(CommandLine& commands);
ExitCode compile_command(const CompileOptions& options);

}  // namespace ortx::cli
