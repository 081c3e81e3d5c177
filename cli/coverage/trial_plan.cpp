#include "cli/coverage/trial_plan.h"

#include "cli/coverage/refusals.h"
#include "cli/coverage/report.h"
#include "cuda_ops/runtime/planning_backend.h"
#include "engine/plan/compiled_model.h"

namespace ortx::cli {
namespace {

constexpr int kTrialArch = 90;
constexpr size_t kNamedNodes = 8;

struct NeedsValues : std::exception {};

std::optional<Shape> known_shape(const Port& input, const coverage::NamedSizes& sizes) {
  if (!input.shape || input.type != Type{input.type.element}) return std::nullopt;
  Shape shape;
  for (const Dimension& axis : *input.shape) {
    if (!axis.size && !sizes.contains(axis.name)) return std::nullopt;
    shape.emplace_back(axis.size ? *axis.size : sizes.at(axis.name));
  }
  return shape;
}

std::vector<LaunchInfo> planned_launches(const Model& model, const coverage::NamedSizes& sizes) {
  Values inputs;
  for (const Port& input : model.inputs)
    inputs.emplace_back(Tensor(input.type.element, *known_shape(input, sizes), nullptr, Place::device));

  const auto device =
      cuda::make_planning_device(*std::ranges::find(cuda::kKnownTargets, kTrialArch, &cuda::Target::arch));
  CompiledModel compiled(model.graph, device, {});
  const auto stream = device->open_stream();
  const auto sized = compiled.size(model.graph, inputs, [](size_t) -> const Tensor& { throw NeedsValues(); }, *stream);
  return sized->program ? sized->program->launches() : std::vector<LaunchInfo>{};
}

std::optional<std::string> describe_general_launches(const std::vector<LaunchInfo>& launches) {
  std::set<const Origin*> seen;
  Strings names;
  for (const LaunchInfo& launch : launches)
    if (launch.general && !launch.origins.empty() && seen.insert(launch.origins.front().get()).second)
      names.push_back(fmt::format("{} ({})", launch.origins.front()->name, launch.origins.front()->op));
  if (names.empty()) return std::nullopt;

  const std::string count = counted(std::ssize(names), "node takes", "nodes take");
  if (names.size() > kNamedNodes) {
    names.resize(kNamedNodes);
    names.emplace_back("...");
  }
  return fmt::format("at these shapes {} a slow general kernel, and ortx explain says why: {}", count,
                     fmt::join(names, ", "));
}

// An error from planning names the nodes that it arose in, the outermost first.
void blame(std::string_view error, coverage::Assessment& assessment) {
  const Origin* culprit = nullptr;
  std::string_view why = error;
  for (const coverage::Placement& node : assessment.nodes) {
    const std::string prefix = describe(*node.node) + ": ";
    if (!why.starts_with(prefix)) continue;
    culprit = node.node.get();
    why.remove_prefix(prefix.size());
  }
  if (culprit)
    mark_refused({{culprit, std::string(why)}}, assessment);
  else
    assessment.refusal = error;
}

}  // namespace

void add_findings_of_plan(const Model& model, const coverage::NamedSizes& sizes, coverage::Assessment& assessment) {
  const auto is_known = [&](const Port& input) { return known_shape(input, sizes).has_value(); };
  if (assessment.count(coverage::Status::unsupported) > 0 || !std::ranges::all_of(model.inputs, is_known)) return;
  try {
    if (const auto note = describe_general_launches(planned_launches(model, sizes))) assessment.notes.push_back(*note);
  } catch (const NeedsValues&) {
    return;  // A shape depends on the values of an input.
  } catch (const MachineError& error) {
    assessment.notes.push_back(fmt::format("it could not be planned here: {}", error.what()));
  } catch (const Error& error) {
    blame(error.what(), assessment);
  }
}

}  // namespace ortx::cli
