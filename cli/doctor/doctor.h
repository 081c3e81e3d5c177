#pragma once

#include "cli/common/command_line.h"
#include "cli/common/devices.h"

namespace ortx::cli {

void add_doctor_command(CommandLine& commands);
ExitCode doctor_command(const DeviceFlags& flags, Format format);

}  // namespace ortx::cli
