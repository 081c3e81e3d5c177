#pragma once

#include "cli/common/command_line.h"
#include "cli/common/devices.h"
#include "cli/common/shard.h"
#include "cli/compare/figures.h"
#include "cli/inputs/inputs.h"
#include "engine/onnx/import.h"

namespace ortx::cli {

struct CompareOptions {
  Strings models;
  std::string against;
  std::string samples = "8";  // A count, or a path.
  Criteria criteria;
  bool finds_layer = true;
  std::optional<Shard> shard;
  ImportOptions import;
  DeviceFlags device;
  InputFlags inputs;
  Format format = Format::text;
};

void add_compare_command(CommandLine& commands);
ExitCode compare_command(const CompareOptions& options);

}  // namespace ortx::cli
