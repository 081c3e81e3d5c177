#include "cli/common/shared_flags.h"
#include "cli/run/run.h"

namespace ortx::cli {

void add_run_command(CommandLine& commands) {
  const auto options = std::make_shared<RunOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    return run_command(*options);
  };
  Flags line = commands.add_command("run", "Run a model, and compare every output with the CPU reference", action,
                                    {"text", "json", "html"});
  line.add_model(options->model);
  line.add_text("--save", "DIR", "Write each output to DIR/<output>.npy", options->save);
  line.add_value("--top", "K", "Show the K largest along the last axis of each output",
                 [options](const std::string& text) { options->top = parse_count(text); });
  line.add_text("--labels", "FILE", "Their names, one on each line or as JSON; implies --top 5", options->labels);
  add_device_flags(line, options->device);
  add_input_flags(line, options->inputs);
  add_step_flags(line, options->steps);
  add_tolerance_flags(line, options->rtol, options->atol);
  line.add_switch("--no-compare", "Only run the model", options->no_compare);
  line.add_switch("--per-node", "Check each kernel on its own inputs, to tell a wrong one from rounding",
                  options->per_node);
  line.add_text("--save-failure", "DIR", "Write the first wrong step as a case for ortx test; implies --per-node",
                options->save_failure);
  add_limit_flags(line, options->import);
}

}  // namespace ortx::cli
