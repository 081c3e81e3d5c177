#pragma once

#include "cli/common/command_line.h"
#include "engine/graph/attributes.h"

namespace ortx::cli {

struct OpsOptions {
  Strings patterns;
  Strings against;
  std::optional<std::string> domain;
  std::string type;
  std::string device;
  std::optional<int> opset;
  bool validate = false;
  Format format = Format::text;
};

void add_ops_command(CommandLine& commands);
ExitCode ops_command(const OpsOptions& options);

}  // namespace ortx::cli
