#include "cli/explain/explanation.h"

#include "cli/bench/timings.h"
#include "cli/explain/dump.h"
#include "cuda_ops/runtime/planning_backend.h"
#include "engine/support/parse.h"
#include "session/anticipation.h"

namespace ortx::cli {
namespace {

constexpr int64_t kTimedShapes = 21;

class Notebook final : public PlanObserver {
 public:
  Notebook(Explanation& explanation, std::string dump_after)
      : explanation_(explanation), dump_after_(std::move(dump_after)) {}

  void after_pass(std::string_view pass, const Graph& graph) override {
    if (!is_open) return;
    auto& passes = explanation_.passes;
    auto entry = std::ranges::find_if(passes, [&](const auto& known) { return known.first == pass; });
    if (entry == passes.end()) entry = passes.emplace(entry, pass, 0);
    entry->second += std::ssize(graph.nodes);
    if (pass == dump_after_) std::ranges::move(dump_graph(graph), std::back_inserter(explanation_.dump));
  }
  void declined(std::string_view who, const Origins& nodes, std::string_view why) override {
    if (is_open) explanation_.refusals.push_back({std::string(who), nodes, std::string(why)});
  }

  bool is_open = true;

 private:
  Explanation& explanation_;
  std::string dump_after_;
};

// That a fast kernel declined matters only where the general one had to run.
void drop_harmless_refusals(Explanation& explanation) {
  std::set<const Origin*> on_general_kernels;
  for (const LaunchInfo& launch : explanation.launches)
    for (const auto& origin : launch.origins)
      if (launch.general) on_general_kernels.insert(origin.get());
  std::erase_if(explanation.refusals, [&](const Refusal& refusal) {
    const bool is_of_pass =
        std::ranges::any_of(explanation.passes, [&](const auto& pass) { return pass.first == refusal.who; });
    return !is_of_pass && (refusal.nodes.empty() || !on_general_kernels.contains(refusal.nodes.front().get()));
  });
}

// The same request with each traced size moved by `change`, if the same plan serves it.
std::optional<Values> nearby_request(CompiledModel& model, const Values& inputs, const SizedPlan& sized,
                                     int64_t change) {
  Shapes shapes = sized.input_shapes;
  for (size_t i = 0; i < shapes.size(); ++i)
    for (size_t axis = 0; axis < shapes[i].size(); ++axis)
      if (sized.plan->stages.input_shapes[i][axis].is_traced()) shapes[i][axis] += change;
  if (!sized.plan->complete(shapes) || shapes == sized.input_shapes) return std::nullopt;

  const Values request = with_shapes(inputs, shapes);
  const FetchInput fetch = [&](size_t i) -> const Tensor& { return inputs[i].tensor(); };
  return model.find(*model.graph(), request, fetch, [](const auto&) {}) ? std::optional(request) : std::nullopt;
}

// All that the host does for a shape that its stream has not met, up to the calls to the driver. Recording a tile for
// the first time is compiling, so another stream has met each shape before.
double time_sizing(const std::shared_ptr<CompiledModel>& model, const Values& inputs, const SizedPlan& sized) {
  std::vector<Values> requests;
  for (int64_t change = 1; change <= kTimedShapes; ++change) {
    std::optional<Values> request = nearby_request(*model, inputs, sized, change);
    if (!request) request = nearby_request(*model, inputs, sized, -change);
    Execution(model).enqueue(requests.emplace_back(request.value_or(inputs)));
  }

  Timings timings(nullptr, 0, 0);
  for (const Values& request : requests) {
    Execution execution(model);
    timings.add(Timings([&] { return execution.enqueue(request); }, 1, 0));
  }
  return timings.median();
}

}  // namespace

Strings target_names() {
  Strings names;
  for (const cuda::Target& target : cuda::kKnownTargets) names.push_back(fmt::format("sm_{}", target.arch));
  return names;
}

Explanation explain(RunHeader header, const ExplainOptions& options) {
  const cuda::Target& target = cuda::kKnownTargets.at(parse_choice(options.target, target_names()));
  header.device = cuda::make_planning_device(target);
  header.precision = options.plan.precision;

  Explanation result;
  PlanOptions plan = options.plan;
  const auto notebook = std::make_shared<Notebook>(result, options.dump_after);
  plan.observer = notebook;
  Session session(graph_to_run(header.model, plan.precision), header.device, plan);
  const Session::Lease execution = session.borrow();

  std::optional<SizedPlan> first;
  execution->observe_plans([&](const SizedPlan& sized) {
    if (!first) first = SizedPlan{.plan = sized.plan, .input_shapes = sized.input_shapes};
    if (!sized.program) return;
    std::ranges::move(sized.program->launches(), std::back_inserter(result.launches));
    std::ranges::move(sized.program->per_shape_launches(), std::back_inserter(result.per_shape_launches));
  });
  header.feed = feed_model(header.model, options.inputs, [&](const Values& inputs) {
    result = {};
    first.reset();
    const Stopwatch stopwatch;
    const Values outputs = execution->enqueue(inputs);
    result.compile_ms = stopwatch.milliseconds();
    result.gpu_bytes = header.device->bytes_in_use();
  });
  header.stats = execution->stats();
  notebook->is_open = false;

  drop_harmless_refusals(result);
  result.conditions = first->plan->trace.explain();
  result.size_ms = time_sizing(session.compiled(), header.feed.inputs, *first);
  result.header = std::move(header);
  return result;
}

}  // namespace ortx::cli
