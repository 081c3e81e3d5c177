// ortx coverage: which nodes have a CUDA kernel at their opset, and why not.
#include "cli/coverage/coverage.h"

#include <algorithm>

#include "cli/coverage/against.h"
#include "cli/coverage/baseline.h"
#include "cli/coverage/refusals.h"
#include "cli/coverage/trial_plan.h"
#include "cli/report/terminal.h"
#include "engine/support/parse.h"
#include "registry/coverage/analysis.h"
#include "registry/op.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;
using Runtimes = std::vector<std::unique_ptr<coverage::Runtime>>;

// Those that were named, and then ortx beside them if they are several.
Runtimes open_runtimes(const CoverageOptions& options) {
  Runtimes runtimes;
  for (const std::string& name : options.against) runtimes.push_back(open_runtime(name, !options.no_cudnn));
  if (runtimes.size() != 1 && std::ranges::none_of(options.against, names_ortx))
    runtimes.push_back(open_runtime("ortx", true));
  return runtimes;
}

coverage::NamedSizes parse_dims(const Strings& dims) {
  coverage::NamedSizes sizes;
  for (const std::string& text : dims) {
    const size_t split = text.rfind('=');
    if (split == std::string::npos || split == 0) throw ModelError("--dim: \"{}\" is not NAME=SIZE", text);
    sizes[text.substr(0, split)] =
        with_context([] { return "--dim"; }, [&] { return parse_size(text.substr(split + 1)); });
  }
  return sizes;
}

// A file to judge, or a folder that could not be searched.
struct Candidate {
  fs::path path;
  std::string name;  // Its path below the folder that it was found in.
  std::optional<Failure> failure;
};

void add_candidates(const fs::path& path, std::vector<Candidate>& candidates) try {
  std::error_code unreadable;  // Import will say what is wrong.
  if (!fs::is_directory(path, unreadable)) return candidates.push_back({path, path.filename()});
  std::set<fs::path> models;
  for (const auto& entry : fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied))
    if (lowercase(entry.path().extension().string()) == ".onnx" && !entry.is_directory(unreadable))
      models.insert(entry.path());
  if (models.empty()) throw ModelError("{}: the folder holds no .onnx file", path.string());
  for (const fs::path& model : models) candidates.push_back({model, model.lexically_relative(path)});
} catch (const std::exception& error) {
  candidates.push_back({path, path.filename(), failure_of(error)});
}

class CoverageRun {
 public:
  explicit CoverageRun(const CoverageOptions& options)
      : options_(options), sizes_(parse_dims(options.dims)), runtimes_(open_runtimes(options)) {
    const int newest = newest_opsets().at("");
    if (options.opset > newest) throw ModelError("--opset: ortx knows the opsets up to {}", newest);
    for (const auto& runtime : runtimes_) report_.runtimes.push_back(runtime->name());
    report_.judged = std::max<size_t>(options.against.size(), 1);
    report_.lists_all = options.all;
  }

  CoverageReport run() && {
    const std::optional<Baseline> baseline =
        options_.baseline.empty() ? std::nullopt : std::optional(read_baseline(user_path(options_.baseline)));
    const Progress progress("reading");
    std::vector<Candidate> candidates;
    for (const std::string& path : options_.paths) add_candidates(path, candidates);
    Strings names;
    for (const Candidate& candidate : candidates) names.push_back(candidate.name);
    const ShardPart part = take_shard(options_.shard.value_or(Shard{}), names);
    if (options_.shard) report_.shard = part;
    for (const int64_t position : part.positions) judge(candidates[position]);
    warn_of_unused_dims();
    if (baseline) apply_baseline(*baseline, report_);
    return std::move(report_);
  }

 private:
  void warn_of_unused_dims() const {
    if (std::ranges::all_of(report_.models, [](const ModelCoverage& model) { return model.failure.has_value(); }))
      return;
    const std::string known =
        axis_names_.empty() ? "none has a name" : fmt::format("there are {}", fmt::join(axis_names_, ", "));
    for (const auto& [name, size] : sizes_)
      if (!axis_names_.contains(name))
        print_warning(fmt::format("--dim: no input has a dimension \"{}\"; {}", name, known));
  }

  // One bad file does not stop the rest.
  void judge(Candidate candidate) {
    try {
      if (!candidate.failure) return add_model(candidate.path);
    } catch (const std::exception& error) {
      candidate.failure = failure_of(error);
    }
    report_.models.push_back({.path = candidate.path.string(), .failure = candidate.failure});
    print_error(candidate.failure->message);
  }

  void add_model(const fs::path& path) {
    Progress::show(path.string());
    const auto importer = [&](ImportOptions options) {
      options.max_nesting = options_.import.max_nesting;
      options.max_nodes = options_.import.max_nodes;
      Model model = import_model(path, operator_table(), options);
      for (const Port& input : model.inputs)
        for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>{}))
          if (!axis.name.empty()) axis_names_.insert(axis.name);
      return model;
    };
    coverage::Analysis analysis(importer, options_.opset, sizes_);
    ModelCoverage model{.path = path.string()};
    for (const auto& runtime : runtimes_) {
      Coverage& result = model.results.emplace_back(analysis.on(*runtime));
      if (!names_ortx(result.runtime)) continue;
      add_refusals(analysis.model_on(*runtime), sizes_, result);
      if (!options_.opset) add_findings_of_plan(analysis.model_on(*runtime), sizes_, result);
    }
    report_.models.push_back(std::move(model));
  }

  const CoverageOptions& options_;
  coverage::NamedSizes sizes_;
  std::set<std::string> axis_names_;  // Of all the models so far.
  Runtimes runtimes_;
  CoverageReport report_;
};

}  // namespace

ExitCode coverage_command(const CoverageOptions& options) {
  const CoverageReport report = CoverageRun(options).run();
  // A lone bad file has had its one line.
  if (report.models.size() == 1 && report.models[0].failure && options.format == Format::text)
    return report.exit_code();
  print_report(report, options.format);
  return report.exit_code();
}

}  // namespace ortx::cli
