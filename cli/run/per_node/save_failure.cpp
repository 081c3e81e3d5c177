#include "cli/run/per_node/save_failure.h"

#include <algorithm>
#include <cmath>

#include "cli/test/cases.h"
#include "engine/check/isolate.h"
#include "engine/files/atomic_write.h"
#include "engine/onnx/export.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-:").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string command_for(const fs::path& folder, const DeviceFlags& flags) {
  Strings words{"ortx", "test", shell_word(folder)};
  if (flags.name != "auto") words.insert(words.end(), {"--device", shell_word(flags.name)});
  if (flags.plan.precision != Precision::model)
    words.insert(words.end(), {"--precision", std::string(name_of(flags.plan.precision))});
  for (const std::string& name : flags.plan.keep_fp32) words.insert(words.end(), {"--keep-fp32", shell_word(name)});
  if (flags.device.prefers_libraries) words.emplace_back("--prefer-cudnn");
  return fmt::to_string(fmt::join(words, " "));
}

Json tolerance_json(const Tolerance& tolerance, Precision precision) {
  Json json = Json::object({{"saved_by", "ortx " ORTX_VERSION},
                            {"precision", name_of(precision)},
                            {"rtol", tolerance.rtol},
                            {"atol", tolerance.atol}});
  if (std::isfinite(tolerance.relative_l2)) json.set("relative_l2", tolerance.relative_l2);
  return json;
}

}  // namespace

void check_failure_folder(const fs::path& folder) {
  if (!fs::exists(folder / "model.onnx") && !fs::exists(folder / "test_data_set_0") &&
      !fs::exists(folder / "data.json"))
    return;
  if (!fs::exists(folder / "data.json") || !Json::read(folder / "data.json").has("saved_by"))
    throw ModelError("{} already holds a model or its data; name another folder", folder.string());
}

SavedCase save_failure(const InspectedStep& step, const Model& written, const Values& inputs,
                       const std::shared_ptr<Device>& device, const RunOptions& options) {
  // A step that a loop's own machinery runs has more runs than its node.
  std::optional<Isolated> part = isolate(*written.graph, inputs, step.origins, step.worst_run);
  if (!part && step.worst_run > 0) part = isolate(*written.graph, inputs, step.origins, 0);
  if (!part)
    throw UnsupportedError("the reference never runs {}, so it cannot be saved", describe(*step.origins.front()));

  const fs::path folder = user_path(options.save_failure);
  write_file(folder / "data.json",
             {tolerance_json(step.verdict.comparison.tolerance, options.device.plan.precision).text(), "\n"});
  fs::remove(folder / "model.onnx");
  fs::remove_all(folder / "test_data_set_0");
  export_test_case(folder, part->graph, written.opsets, part->inputs, part->outputs);
  const CaseResult alone =
      run_case({folder.filename(), folder}, device, {.import = options.import, .device = options.device});
  return {folder, command_for(folder, options.device), alone.status == Status::failed};
}

}  // namespace ortx::cli
