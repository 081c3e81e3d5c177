#pragma once

#include "cli/common/command_line.h"
#include "cli/common/shard.h"
#include "engine/onnx/import.h"

namespace ortx::cli {

struct CoverageOptions {
  Strings paths;
  Strings against;
  Strings dims;
  std::optional<int> opset;
  std::string baseline;
  std::optional<Shard> shard;
  ImportOptions import;
  bool no_cudnn = false;
  bool all = false;
  Format format = Format::text;
};

void add_coverage_command(CommandLine& commands);
ExitCode coverage_command(const CoverageOptions& options);

}  // namespace ortx::cli
