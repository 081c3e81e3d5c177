#include "cli/common/shared_flags.h"
#include "cli/ops/ops.h"
#include "engine/support/parse.h"

namespace ortx::cli {

void add_ops_command(CommandLine& commands) {
  const auto options = std::make_shared<OpsOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    return ops_command(*options);
  };
  Flags line = commands.add_command("ops", "List the kernel table, or check it against ONNX's schemas", action,
                                    {"text", "json", "markdown"});
  line.add_arguments("OPERATOR", "Parts of names, or globs", options->patterns, false);
  line.add_list("--against", "onnxruntime[=VERSION]|tensorrt|FILE", "Another runtime's table", options->against);
  line.add_switch("--validate", "List the table's holes, overlaps and wrong types", options->validate);
  line.add_value("--domain", "NAME", "Only this domain",
                 [options](const std::string& text) { options->domain = text; });
  line.add_text("--type", "TYPE", "Only kernels that take this element type", options->type);
  line.add_value("--opset", "N", "Only the kernels used at this opset",
                 [options](const std::string& text) { options->opset = parse_count(text); });
  line.add_value("--device", "cuda|cpu", "Only this device's kernels", [options](const std::string& text) {
    options->device = parse_choice(text, {"cuda", "cpu"}) == 0 ? "cuda" : "cpu";
  });
}

}  // namespace ortx::cli
