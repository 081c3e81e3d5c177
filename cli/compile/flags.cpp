#include "cli/common/shared_flags.h"
#include "cli/compile/compile.h"

namespace ortx::cli {

void add_compile_command(CommandLine& commands) {
  const auto options = std::make_shared<CompileOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    return compile_command(*options);
  };
  Flags line =
      commands.add_command("compile", "Write the kernels that a model needs, for --kernels; needs no GPU", action);
  line.add_model(options->model);
  line.add_text("-o,--output", "FILE", "The file to write", options->output);
  line.add_list("--target", "sm_NN[:SMS]|cuda:N",
                "An architecture and its multiprocessors, or a GPU of this machine (default: sm_90)", options->targets);
  line.add_list("--vary", "NAME=LO:HI[:STEP]", "Cover every size of this dimension in a range", options->varied);
  line.add_list("--merge", "FILE", "Also include the kernels of this file", options->merged);
  add_precision_flags(line, options->plan);
  add_input_flags(line, options->inputs);
  add_limit_flags(line, options->import);
}

}  // namespace ortx::cli
