#pragma once

#include "cli/common/command_line.h"
#include "engine/graph/attributes.h"

namespace ortx::cli {

struct MergeOptions {
  Strings paths;
  bool partial = false;
  bool verbose = false;
  Format format = Format::text;
};

void add_merge_command(CommandLine& commands);
ExitCode merge_command(const MergeOptions& options);

}  // namespace ortx::cli
