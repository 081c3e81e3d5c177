#include "cli/common/model_file.h"
#include "cli/common/shared_flags.h"
#include "cli/compare/compare.h"

namespace ortx::cli {
namespace {

double parse_fraction(const std::string& text) {
  const double value = parse_amount(text);
  if (value > 1) throw ModelError("\"{}\" is not from 0 to 1; for 99%, write 0.99", text);
  return value;
}

}  // namespace

void add_compare_command(CommandLine& commands) {
  const auto options = std::make_shared<CompareOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    for (std::string& model : options->models) model = model_file(model);
    return compare_command(*options);
  };
  Flags line = commands.add_command("compare", "Run two models, or one in ortx and ONNX Runtime, on the same samples",
                                    action, {"text", "json", "markdown", "junit", "html"});
  line.add_arguments("MODEL", "The original, and then the one to judge", options->models);
  line.add_text("--against", "onnxruntime[=LIBRARY]", "Compare one model with itself in ONNX Runtime, on the CPU",
                options->against);
  line.add_text("--samples", "N|DIR", "How many to generate (default: 8), or images, .npy, .npz or data sets",
                options->samples);
  add_shard_flag(line, options->shard);
  add_device_flags(line, options->device);
  add_input_flags(line, options->inputs);

  Criteria& criteria = options->criteria;
  add_tolerance_flags(line, criteria.rtol, criteria.atol);
  line.add_value("--min-top1", "X", "In place of the tolerance: the share of rows whose top class must agree",
                 [&criteria](const std::string& text) { criteria.min_top1 = parse_fraction(text); });
  line.add_value("--min-cosine", "X", "In place of the tolerance: the cosine similarity that every sample must reach",
                 [&criteria](const std::string& text) { criteria.min_cosine = parse_fraction(text); });
  line.add_switch("--no-layers", "Do not look for the layer at which the models part", options->finds_layer, false);
  add_limit_flags(line, options->import);
}

}  // namespace ortx::cli
