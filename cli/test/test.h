#pragma once

#include "cli/common/command_line.h"
#include "cli/common/devices.h"
#include "cli/common/shard.h"
#include "engine/onnx/import.h"

namespace ortx::cli {

struct TestOptions {
  Strings folders;
  Strings skip;
  Strings skip_files;
  std::string only;
  std::optional<Shard> shard;
  ImportOptions import;
  DeviceFlags device;
  std::optional<double> rtol;
  std::optional<double> atol;
  int jobs = 0;  // 0 is one for each core.
  std::string junit;
  bool verbose = false;
  Format format = Format::text;
};

void add_test_command(CommandLine& commands);
ExitCode test_command(const TestOptions& options);

}  // namespace ortx::cli
