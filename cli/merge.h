#pragma once

#include "cli/command.h"
#include "engine/graph/attributes.h"

namespace ortx::cli {

struct MergeOptions {
  Strings paths;
  bool partial = false;
  bool verbose = false;
  Format format = Format::text;
};

ExitCode merge_command(const MergeOptions& options);

}  // namespace ortx::cli
