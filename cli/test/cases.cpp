#include "cli/test/cases.h"

#include <algorithm>
#include <array>
#include <set>

#include "cli/common/load_model.h"
#include "cli/inputs/data_set.h"
#include "cli/report/json.h"
#include "cuda_ops/libraries/libraries.h"
#include "engine/check/rounding_noise.h"
#include "session/checks.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

Tolerance tolerance_for(const TestCase& test, Precision precision, const TestOptions& options) {
  Tolerance tolerance = kOnnxTestTolerance;
  bool allows_for_precision = false;
  if (const fs::path path = test.folder / "data.json"; fs::exists(path))
    with_context([] { return "data.json"; },
                 [&] {
                   const Json data = Json::read(path);
                   tolerance = overridden(tolerance, data.find_number("rtol"), data.find_number("atol"));
                   tolerance.relative_l2 = data.find_number("relative_l2").value_or(tolerance.relative_l2);
                   allows_for_precision = data.get<std::string>("precision", "") == name_of(precision);
                 });
  return overridden(allows_for_precision ? tolerance : looser(tolerance, tolerance_of(precision)), options.rtol,
                    options.atol);
}

Values inputs_of(const DataSet& data, const Model& model) {
  Values inputs;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (!data.inputs[i] && !model.inputs[i].type.optional)
      throw ModelError("there is no input_{}.pb for input \"{}\"", i, model.inputs[i].name);
    check_type(model.inputs[i], inputs.emplace_back(data.inputs[i].value_or(Value{})));
  }
  return inputs;
}

Verdict check_outputs(const Values& outputs, const DataSet& data, const Model& model, const Tolerance& tolerance,
                      NoiseAwareComparer comparer) {
  if (outputs.empty()) return no("the model has no outputs to compare");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Value>& expected = data.outputs[i];
    if (!expected) return no("there is no output_{}.pb for output \"{}\"", i, model.outputs[i].name);
    const Comparison comparison = comparer.compare(i, outputs[i], *expected, tolerance);
    if (!comparison.ok()) return no("output \"{}\": {}", model.outputs[i].name, describe(comparison));
  }
  return yes();
}

}  // namespace

std::string_view name_of(Status status) {
  return std::array{"passed", "failed", "skipped"}[static_cast<size_t>(status)];
}

int64_t count_cases(const std::vector<TestCase>& cases, Status status) {
  return std::ranges::count_if(cases,
                               [&](const TestCase& test) { return test.result && test.result->status == status; });
}

CaseResult run_case(const TestCase& test, const std::shared_ptr<Device>& device, const TestOptions& options) {
  const Model model = load_model(test.folder / "model.onnx", options.import);
  const Precision precision = precision_on(device.get(), options.device.plan);
  const Tolerance tolerance = tolerance_for(test, precision, options);
  const std::shared_ptr<const Graph> graph = graph_to_run(model, options.device.plan.precision);
  Session session(graph, device, options.device.plan);
  const std::vector<fs::path> data_sets = find_data_sets(test.folder);
  CaseResult result;
  std::set<std::string> fallbacks;
  for (const fs::path& folder : data_sets) {
    const DataSet data = read_data_set(folder, model);
    const Values inputs = inputs_of(data, model);
    const Verdict verdict = check_outputs(session.run(inputs), data, model, tolerance, {*graph, inputs, precision});
    RunStats stats = session.stats();
    result.cudnn_nodes += std::ssize(stats.libraries[std::string(cuda::kCudnn)]);
    result.cublas_nodes += std::ssize(stats.libraries[std::string(cuda::kCublas)]);
    result.kernels += stats.launches;
    for (const Fallback& fallback : stats.fallbacks) fallbacks.insert(describe(*fallback.node));
    if (!verdict) {
      result.reason = (data_sets.size() > 1 ? folder.filename().string() + ": " : "") + verdict.reason;
      return result;
    }
  }
  result.status = Status::passed;
  if (!fallbacks.empty()) result.reason = fmt::format("ran on the CPU: {}", fmt::join(fallbacks, ", "));
  return result;
}

}  // namespace ortx::cli
