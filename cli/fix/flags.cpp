#include "cli/common/shared_flags.h"
#include "cli/fix/fix.h"

namespace ortx::cli {

void add_fix_command(CommandLine& commands) {
  const auto options = std::make_shared<FixOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    return fix_command(*options);
  };
  Flags line =
      commands.add_command("fix", "Write a model with fewer gaps, if it computes the same; needs no GPU", action);
  line.add_model(options->model);
  line.add_text("--against", "onnxruntime[=VERSION]|tensorrt|FILE", "The runtime that the model is for (default: ortx)",
                options->against);
  line.add_text("-o,--output", "FILE", "The new model; external data goes to FILE.data", options->output);
  line.add_value("--opset", "N", "Write this opset, in place of the nearest one with the fewest gaps",
                 [options](const std::string& text) { options->opset = parse_count(text); });
  line.add_switch("--no-cudnn", "Judge the runtime without cuDNN", options->no_cudnn);
  add_input_flags(line, options->inputs);
  add_tolerance_flags(line, options->rtol, options->atol);
  add_limit_flags(line, options->import);
}

}  // namespace ortx::cli
