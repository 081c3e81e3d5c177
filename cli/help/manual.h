// ortx manual: the manual page and shell completions, made from the flags themselves.
#pragma once

#include "cli/command.h"
#include "engine/graph/attributes.h"

namespace ortx::cli {

struct FlagHelp {
  Strings names;      // None for a positional argument.
  std::string value;  // Empty for a switch. "a|b|c" in lower case lists the choices.
  std::string description;
};

struct CommandHelp {
  std::string name;
  std::string description;
  std::string footer;
  std::vector<FlagHelp> flags;
  std::vector<CommandHelp> commands;
};

ExitCode manual_command(const CommandHelp& program, const std::string& kind);

}  // namespace ortx::cli
