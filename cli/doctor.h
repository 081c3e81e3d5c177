#pragma once

#include "cli/command.h"
#include "cli/devices.h"

namespace ortx::cli {

ExitCode doctor_command(const DeviceFlags& flags, Format format);

}  // namespace ortx::cli
