#include "cli/common/shared_flags.h"
#include "cli/coverage/coverage.h"

namespace ortx::cli {

void add_coverage_command(CommandLine& commands) {
  const auto options = std::make_shared<CoverageOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    options->all |= report.verbose;
    return coverage_command(*options);
  };
  Flags line = commands.add_command("coverage", "Tell which nodes have a CUDA kernel, and why not; needs no GPU",
                                    action, all_formats());
  line.add_arguments("MODEL", ".onnx files, or folders to search", options->paths);
  line.add_list("--against", "onnxruntime[=VERSION]|tensorrt|FILE", "Judge another runtime; repeat it to compare",
                options->against);
  line.add_value("--opset", "N", "As if the model were exported at this opset",
                 [options](const std::string& text) { options->opset = parse_count(text); });
  line.add_switch("--no-cudnn", "Judge the runtime without cuDNN", options->no_cudnn);
  line.add_list("--dim", "NAME=SIZE", "The size of a named dimension, for checking shapes and sizing copies",
                options->dims);
  line.add_text("--baseline", "FILE", "Fail only on gaps that this earlier JSON report lacks", options->baseline);
  line.add_switch("--all", "Name every node, not only the first few of each operator", options->all);
  add_shard_flag(line, options->shard);
  add_limit_flags(line, options->import);
}

}  // namespace ortx::cli
