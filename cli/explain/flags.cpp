#include "cli/common/shared_flags.h"
#include "cli/explain/explanation.h"
#include "engine/support/parse.h"
#include "registry/rewrites/rewrites.h"

namespace ortx::cli {

void add_explain_command(CommandLine& commands) {
  const auto options = std::make_shared<ExplainOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    options->verbose = report.verbose;
    return explain_command(*options);
  };
  Flags line = commands.add_command("explain",
                                    "Show what would be launched, what fused, and what did not; needs no GPU", action);
  const auto add_choice = [&](const std::string& name, const Strings& choices, const std::string& help,
                              std::string& target) {
    line.add_value(name, fmt::to_string(fmt::join(choices, "|")), help,
                   [choices, &target](const std::string& text) { target = choices[parse_choice(text, choices)]; });
  };
  line.add_model(options->model);
  add_choice("--target", target_names(), "The GPU to plan for (default: sm_90)", options->target);
  add_choice("--dump-after", pass_names(), "Also print the graph as this pass leaves it", options->dump_after);
  add_precision_flags(line, options->plan);
  add_input_flags(line, options->inputs);
  add_limit_flags(line, options->import);
}

}  // namespace ortx::cli
