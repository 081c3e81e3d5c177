#pragma once

#include "cli/command.h"

namespace ortx::cli {

ExitCode doctor_command(Format format);

}  // namespace ortx::cli
