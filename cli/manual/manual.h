// ortx manual: the manual page and shell completions, made from the flags themselves.
#pragma once

#include "cli/common/command_line.h"
#include "engine/graph/attributes.h"

namespace ortx::cli {

void add_manual_command(CommandLine& commands);
ExitCode manual_command(const CommandHelp& program, const std::string& kind);

}  // namespace ortx::cli
