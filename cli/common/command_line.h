// Flags in, one command called. Only command_line.cpp includes CLI11, which costs seconds to compile.
#pragma once

#include <functional>

#include "cli/common/command.h"
#include "engine/graph/attributes.h"

namespace CLI {
class App;
}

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

// The flags of one command. Each writes to a target that must live until the command has run.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void start_group(const std::string& heading);
  // A flag with one value, which `take` parses.
  void add_value(const std::string& name, const std::string& value_name, const std::string& help,
                 const std::function<void(const std::string&)>& take);
  void add_text(const std::string& name, const std::string& value_name, const std::string& help, std::string& target);
  // It may be given many times.
  void add_list(const std::string& name, const std::string& value_name, const std::string& help, Strings& target);
  void add_switch(const std::string& name, const std::string& help, bool& target, bool value = true);

  void add_argument(const std::string& name, const std::string& help, std::string& target);
  void add_arguments(const std::string& name, const std::string& help, Strings& target, bool required = true);
  void add_model(std::string& path);

 private:
  CLI::App& app_;
};

// The flags that every command with a report has.
struct ReportFlags {
  Format format = Format::text;
  bool verbose = false;
};

inline Strings all_formats() { return {"text", "json", "markdown", "junit", "html"}; }

class CommandLine {
 public:
  using Action = std::function<ExitCode(const ReportFlags&)>;

  CommandLine();
  ~CommandLine();
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  // A command with no formats has no --format, -v or -q.
  Flags add_command(const std::string& name, const std::string& help, const Action& action,
                    const Strings& formats = {"text", "json"});
  CommandHelp help() const;
  ExitCode run(int argc, char** argv);

 private:
  void add_report_flags(CLI::App& app, const Strings& formats);

  std::unique_ptr<CLI::App> app_;
  Action action_;
  Format format_ = Format::text;
  int verbosity_ = 0;
  bool quiet_ = false;
};

}  // namespace ortx::cli
