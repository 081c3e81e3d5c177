#include "cli/manual/manual.h"

#include <algorithm>

#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

// Each of the `special` characters gets `escape` before it.
std::string escaped(std::string_view text, std::string_view special, std::string_view escape = "\\") {
  std::string result;
  for (const char c : text) (result += special.find(c) == std::string_view::npos ? "" : escape) += c;
  return result;
}

// The words that a flag's value can be, with spaces between them. Empty if it is free text.
std::string choices_of(const FlagHelp& flag) {
  Strings words = split_list(flag.value, "|");
  std::erase_if(words, [](const std::string& word) { return word != lowercase(word); });
  return fmt::to_string(fmt::join(words, " "));
}

void print_man(const CommandHelp& program) {
  const auto roff = [](std::string_view text) { return "\\&" + escaped(text, "-"); };
  fmt::print(".TH ORTX 1 \"\" \"ortx {}\"\n.SH NAME\nortx \\- {}\n.SH SYNOPSIS\n.B ortx\n.I command\n[flags]\n",
             ORTX_VERSION, program.description);
  for (const CommandHelp& command : program.commands) {
    fmt::print(".SH \"ortx {}\"\n{}.\n", command.name, roff(command.description));
    for (const FlagHelp& flag : command.flags)
      fmt::print(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}\n", roff(fmt::to_string(fmt::join(flag.names, ", "))),
                 flag.names.empty() ? "" : " ", roff(flag.value), roff(flag.description));
  }
  fmt::print(
      ".SH EXIT STATUS\n{}\n.SH ENVIRONMENT\n.TP\n.B ORTX_CACHE_DIR\nWhere compiled kernels and tuning results are "
      "kept. The default is ortx under\n"
      "$XDG_CACHE_HOME or ~/.cache.\n",
      roff(program.footer));
}

void print_bash(const CommandHelp& program) {
  fmt::print(
      "_ortx() {{\n  local current=${{COMP_WORDS[COMP_CWORD]}} words=\n  case \"${{COMP_WORDS[1]}} "
      "${{COMP_WORDS[COMP_CWORD - 1]}}\" in\n");
  Strings names;
  for (const CommandHelp& command : program.commands) {
    names.push_back(command.name);
    Strings flags;
    for (const FlagHelp& flag : command.flags) {
      flags.insert(flags.end(), flag.names.begin(), flag.names.end());
      if (!choices_of(flag).empty())
        fmt::print("    '{} {}') words='{}' ;;\n", command.name, flag.names.back(), choices_of(flag));
    }
    fmt::print("    '{} '*) [[ $current == -* ]] && words='{}' ;;\n", command.name, fmt::join(flags, " "));
  }
  fmt::print(
      "  esac\n  ((COMP_CWORD == 1)) && words='{} --help --version'\n"
      "  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n}}\ncomplete -o default -F _ortx ortx\n",
      fmt::join(names, " "));
}

void print_zsh(const CommandHelp& program) {
  const auto quoted = [](std::string_view text) { return escaped(escaped(text, "[]:"), "'", "'\\'"); };
  fmt::print("#compdef ortx\nif ((CURRENT == 2)); then\n  local -a names=(\n");
  for (const CommandHelp& command : program.commands)
    fmt::print("    '{}:{}'\n", command.name, quoted(command.description));
  fmt::print("  )\n  _describe command names\n  return\nfi\nshift words\n((CURRENT--))\ncase $words[1] in\n");
  for (const CommandHelp& command : program.commands) {
    fmt::print("  {}) _arguments \\\n", command.name);
    for (const FlagHelp& flag : command.flags) {
      const std::string values = choices_of(flag).empty() ? "_files" : fmt::format("({})", choices_of(flag));
      for (const std::string& name : flag.names)
        fmt::print("    '*{}[{}]{}' \\\n", name, quoted(flag.description),
                   flag.value.empty() ? "" : fmt::format(":{}:{}", quoted(flag.value), values));
    }
    fmt::print("    '*:file:_files' ;;\n");
  }
  fmt::print("esac\n");
}

void print_fish(const CommandHelp& program) {
  for (const CommandHelp& command : program.commands) {
    fmt::print("complete -c ortx -f -n __fish_use_subcommand -a {} -d '{}'\n", command.name,
               escaped(command.description, "'"));
    for (const FlagHelp& flag : command.flags) {
      if (flag.names.empty()) continue;
      fmt::print("complete -c ortx -n '__fish_seen_subcommand_from {}'", command.name);
      for (const std::string& name : flag.names)
        fmt::print(" {} {}", name.starts_with("--") ? "-l" : "-s", name.substr(name.find_first_not_of('-')));
      const std::string values = flag.value.empty()         ? ""
                                 : choices_of(flag).empty() ? " -r"
                                                            : fmt::format(" -x -a '{}'", choices_of(flag));
      fmt::print("{} -d '{}'\n", values, escaped(flag.description, "'"));
    }
  }
}

}  // namespace

ExitCode manual_command(const CommandHelp& program, const std::string& kind) {
  constexpr std::array kPrinters{print_man, print_bash, print_zsh, print_fish};
  kPrinters.at(parse_choice(kind, {"man", "bash", "zsh", "fish"}))(program);
  return ExitCode::fine;
}

}  // namespace ortx::cli
