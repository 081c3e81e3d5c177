#pragma once

#include "cli/command.h"
#include "cli/devices.h"
#include "cli/shard.h"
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

ExitCode test_command(const TestOptions& options);

}  // namespace ortx::cli
