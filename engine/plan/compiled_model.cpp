#include "engine/plan/compiled_model.h"

#include "engine/support/log.h"

namespace ortx {
namespace {

constexpr size_t kSparePlans = 1024;

// Each node may call for a plan of its own.
size_t count_nodes(const Graph& graph) {
  size_t count = graph.nodes.size();
  for (const Node& node : graph.nodes)
    for (const auto& subgraph : node.subgraphs) count += count_nodes(*subgraph);
  return count;
}

}  // namespace

CompiledModel::CompiledModel(std::shared_ptr<const Graph> graph, std::shared_ptr<Device> device, PlanOptions options)
    : graph_(std::move(graph)),
      device_(std::move(device)),
      options_(std::move(options)),
      cache_capacity_(kSparePlans + count_nodes(*graph_)),
      plans_(cache_capacity_) {}

std::shared_ptr<SizedPlan> CompiledModel::size(const std::shared_ptr<const Graph>& graph, const Values& inputs,
                                               const FetchInput& fetch, Stream& stream) {
  std::shared_ptr<SizedPlan> sized;
  find_or_compile(graph, inputs, fetch, &stream,
                  [&](const std::shared_ptr<Plan>& plan) { sized = size_plan(plan, stream); });
  return sized;
}

std::vector<std::shared_ptr<Plan>> CompiledModel::plans_of(const Graph& graph) {
  const std::scoped_lock lock(mutex_);
  return plans_.all_of(graph);
}

bool CompiledModel::find(const Graph& graph, const Values& inputs, const FetchInput& fetch, const UsePlan& use) {
  for (const std::shared_ptr<Plan>& plan : plans_of(graph)) {
    const std::scoped_lock lock(plan->mutex);
    const Trace::Scope scope(plan->trace);
    if (!plan->take(inputs, fetch) || !plan->trace.fits()) continue;
    use(plan);

    const std::scoped_lock cache_lock(mutex_);
    if (plan->segment && plan->segment->wear() >= 1)
      plans_.erase(*plan);
    else
      plans_.use_first(graph, [&](const Plan& other) { return &other == plan.get(); });
    return true;
  }
  return false;
}

void CompiledModel::find_or_compile(const std::shared_ptr<const Graph>& graph, const Values& inputs,
                                    const FetchInput& fetch, Stream* stream, const UsePlan& use) {
  const int64_t compiled_before = plans_compiled_;
  if (find(*graph, inputs, fetch, use)) return;
  const std::scoped_lock compiling(compiling_);
  if (plans_compiled_ != compiled_before && find(*graph, inputs, fetch, use)) return;

  const auto plan = std::make_shared<Plan>(graph);
  const Trace::Scope scope(plan->trace);
  // Tuning times the very sizes of each request.
  plan->stages = specialize(*graph, inputs, *device_, fetch, options_.tune ? OpenSizes::fixed : OpenSizes::traced);
  if (!options_.cpu_fallback && plan->stages.eager.graph) refuse_fallbacks(*plan->stages.eager.graph);
  if (const std::shared_ptr<Graph> segment = std::exchange(plan->stages.segment.graph, nullptr))
    plan->segment = device_->compile(std::move(*segment), options_, stream);
  use(plan);
  log_info("compiled a plan with {} size expressions", plan->trace.expression_count());

  const std::scoped_lock lock(mutex_);
  plans_.insert(plan);
  ++plans_compiled_;
}

void CompiledModel::refuse_fallbacks(const Graph& eager) const {
  Strings refused;
  for (const Node& node : eager.nodes)
    if (!runs_as_control(eager, node))
      refused.push_back(fmt::format("{} [{}]", describe(node), device_->covers(eager, node).reason));
  if (!refused.empty()) throw UnsupportedError("these would fall back to the CPU: {}", fmt::join(refused, ", "));
}

}  // namespace ortx
