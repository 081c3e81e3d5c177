#include "cli/common/command_line.h"

#include <CLI/CLI.hpp>

#include "cli/common/model_file.h"
#include "cli/report/terminal.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

// Not a template, because each of CLI11's costs seconds to compile.
CLI::Option* add_option(CLI::App& app, const std::string& name, const std::string& value_name, const std::string& help,
                        const std::function<void(const std::string&)>& take) {
  const auto take_each = [name, take](const CLI::results_t& texts) {
    for (const std::string& text : texts) with_context([&] { return name; }, [&] { take(text); });
    return true;
  };
  return app.add_option(name, take_each, help)->type_name(value_name)->take_all();
}

CommandHelp help_of(const CLI::App& app) {
  CommandHelp help{app.get_name(), app.get_description(), app.get_footer()};
  for (const CLI::Option* option : app.get_options()) {
    FlagHelp& flag = help.flags.emplace_back(Strings{}, option->get_expected_max() > 0 ? option->get_type_name() : "",
                                             option->get_description());
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    if (flag.names.empty()) flag.value = option->get_name();
  }
  for (const CLI::App* command : app.get_subcommands({})) help.commands.push_back(help_of(*command));
  return help;
}

}  // namespace

void Flags::start_group(const std::string& heading) { app_.option_defaults()->group(heading); }

void Flags::add_value(const std::string& name, const std::string& value_name, const std::string& help,
                      const std::function<void(const std::string&)>& take) {
  add_option(app_, name, value_name, help, take);
}

void Flags::add_text(const std::string& name, const std::string& value_name, const std::string& help,
                     std::string& target) {
  add_value(name, value_name, help, [&target](const std::string& text) { target = text; });
}

void Flags::add_list(const std::string& name, const std::string& value_name, const std::string& help, Strings& target) {
  add_value(name, value_name, help, [&target](const std::string& text) { target.push_back(text); });
}

void Flags::add_switch(const std::string& name, const std::string& help, bool& target, bool value) {
  app_.add_flag_callback(name, [&target, value] { target = value; }, help);
}

void Flags::add_argument(const std::string& name, const std::string& help, std::string& target) {
  add_option(app_, name, "", help, [&target](const std::string& text) { target = text; })
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
}

void Flags::add_model(std::string& path) {
  app_.add_option(
          "MODEL",
          [&path](const CLI::results_t& texts) {
            path = model_file(texts.front());
            return true;
          },
          "An .onnx file, or its folder")
      ->type_name("")
      ->required();
}

void Flags::add_arguments(const std::string& name, const std::string& help, Strings& target, bool required) {
  add_option(app_, name, "", help, [&target](const std::string& text) { target.push_back(text); })
      ->required(required)
      ->expected(1, -1)
      ->allow_extra_args();
}

CommandLine::CommandLine()
    : app_(std::make_unique<CLI::App>("Runs ONNX models on NVIDIA GPUs, and checks them against a CPU reference.",
                                      "ortx")) {
  app_->set_version_flag("--version", "ortx " ORTX_VERSION);
  app_->require_subcommand(0, 1);
  app_->footer("Exit codes: 0 fine, 1 a finding, 2 bad usage or a bad file, 3 the machine.");
  add_report_flags(*app_, {"text", "json"});
}

CommandLine::~CommandLine() = default;

Flags CommandLine::add_command(const std::string& name, const std::string& help, const Action& action,
                               const Strings& formats) {
  CLI::App& app = *app_->add_subcommand(name, help);
  app.callback([this, action] { action_ = action; });
  if (!formats.empty()) add_report_flags(app, formats);
  return Flags(app);
}

void CommandLine::add_report_flags(CLI::App& app, const Strings& formats) {
  Flags flags(app);
  flags.add_value("--format", fmt::to_string(fmt::join(formats, "|")), "The report on stdout",
                  [this, formats](const std::string& text) {
                    format_ = static_cast<Format>(parse_choice(formats[parse_choice(text, formats)], all_formats()));
                  });
  app.add_flag_function(
      "-v,--verbose", [this](int64_t count) { verbosity_ += static_cast<int>(count); }, "Log more; -vv logs all");
  flags.add_switch("-q,--quiet", "Log only errors", quiet_);
}

CommandHelp CommandLine::help() const { return help_of(*app_); }

ExitCode CommandLine::run(int argc, char** argv) {
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return ExitCode::fine;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app_->get_subcommands();
    throw ModelError("{} (see ortx {}--help)", error.what(), chosen.empty() ? "" : chosen.front()->get_name() + ' ');
  }
  if (!action_) {
    std::cerr << app_->help();
    return ExitCode::bad_input;
  }
  start_logging(quiet_ ? -1 : verbosity_);
  return action_({.format = format_, .verbose = verbosity_ > 0});
}

}  // namespace ortx::cli
