#include "cli/manual/manual.h"

namespace ortx::cli {

void add_manual_command(CommandLine& commands) {
  const auto kind = std::make_shared<std::string>();
  const auto action = [&commands, kind](const ReportFlags&) { return manual_command(commands.help(), *kind); };
  commands.add_command("manual", "Print the manual page, or a shell's completions", action, {})
      .add_argument("KIND", "man, bash, zsh or fish", *kind);
}

}  // namespace ortx::cli
