#pragma once

#include "cli/command.h"
#include "cli/shard.h"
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

ExitCode coverage_command(const CoverageOptions& options);

}  // namespace ortx::cli
