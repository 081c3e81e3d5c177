// ortx fix: writes the model that coverage's advice describes, once the reference has shown that it computes the same.
#include "cli/fix/fix.h"

#include "cli/common/load_model.h"
#include "cli/coverage/against.h"
#include "cli/fix/report.h"
#include "cli/fix/staging.h"
#include "cli/fix/verify.h"
#include "cli/report/terminal.h"
#include "engine/support/parse.h"
#include "registry/coverage/opsets/convert.h"

namespace ortx::cli {
namespace {

FixReport fix_model(const FixOptions& options) {
  if (options.output.empty()) throw ModelError("name the new model with -o FILE; the original is never changed");
  if (const int newest = newest_opsets().at("");
      options.opset && (options.opset < opsets::kLowestTarget || options.opset > newest))
    throw ModelError("--opset: ortx writes the opsets from {} to {}", opsets::kLowestTarget, newest);
  const std::unique_ptr<coverage::Runtime> runtime = open_runtime(options.against, !options.no_cudnn);

  const Progress progress("reading the model");
  FixReport report{.path = options.model, .original = load_model(options.model, options.import)};
  report.before = assess_file(options.model, *runtime, options.import);
  const auto document = std::make_shared<Document>(options.model, options.import);
  std::vector<std::filesystem::path> originals = document->data_files();
  originals.emplace_back(options.model);
  const Staging staging(user_path(options.output), originals);

  Progress::show("running the original");
  Verifier verifier(report.original, options.inputs);
  report.inputs = verifier.feed().inputs;
  const Search search{.runtime = *runtime,
                      .import = options.import,
                      .draft = staging.draft(),
                      .inputs = report.inputs,
                      .opset = options.opset};
  report.result = find_best_form({document, report.before}, search, report.obstacles);

  // What is checked is the very file that is then moved into place.
  Progress::show("running the new model");
  report.result.document->save(staging.model());
  std::vector<Tolerance> tolerances;
  for (const DType arithmetic : output_arithmetic(*report.original.graph, Precision::model))
    tolerances.push_back(overridden(tolerance_of(arithmetic), options.rtol, options.atol));
  try {
    report.comparisons = verifier.compare(load_model(staging.model(), options.import), tolerances);
  } catch (const ModelError& error) {
    throw UnsupportedError("nothing was written, since the new model does not run: {}", error.what());
  }
  if (report.verified())
    for (const std::filesystem::path& file : staging.publish()) report.written.push_back(file.string());
  return report;
}

}  // namespace

ExitCode fix_command(const FixOptions& options) {
  const FixReport report = fix_model(options);
  if (options.format == Format::json)
    print_json(report_json(report));
  else
    print_report(report);
  return report.exit_code();
}

}  // namespace ortx::cli
