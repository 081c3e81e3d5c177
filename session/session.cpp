#include "session/session.h"

#include "engine/graph/reference.h"
#include "registry/rewrites/widen_halves.h"
#include "session/anticipation.h"
#include "session/host_outputs.h"

namespace ortx {

std::shared_ptr<const Graph> graph_to_run(const Model& model, Precision precision) {
  if (precision != Precision::fp32) return model.graph;
  return std::make_shared<Graph>(widen_halves(*model.graph));
}

Session::Session(std::shared_ptr<const Graph> graph, const std::shared_ptr<Device>& device, const PlanOptions& options,
                 Traffic traffic)
    : graph_(std::move(graph)), compiled_(device ? std::make_shared<CompiledModel>(graph_, device, options) : nullptr) {
  // Tuning compiles each shape on its own, so there is nothing to get ready.
  if (compiled_ && traffic == Traffic::any_shapes && !options.tune)
    on_new_shape_ = std::bind_front(&Anticipation::on_new_shape, std::make_shared<Anticipation>(compiled_));
}

Session::Lease Session::borrow() {
  ensure(compiled_ != nullptr, "the reference has no streams");
  std::unique_ptr<Execution> execution;
  // The one returned last is the likeliest to have a plan sized for the next inputs.
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    execution = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!execution) {
    execution = std::make_unique<Execution>(compiled_, on_new_shape_);
    const std::scoped_lock lock(mutex_);
    idle_.reserve(++executions_);  // So that giving one back cannot fail.
  }
  return {execution.release(), [this](Execution* returned) {
            const std::scoped_lock lock(mutex_);
            idle_.emplace_back(returned);
          }};
}

Values Session::run(const Values& inputs) {
  if (!compiled_) return run_reference(*graph_, inputs);
  const Lease execution = borrow();
  Values results = execution->enqueue(inputs);
  for (Value& result : results) {
    if (!result.is_tensor() || result.tensor().on_host()) continue;
    Tensor on_host = host_tensor_like(result.tensor(), compiled_->device());
    execution->deliver(result.tensor(), on_host);
    result = std::move(on_host);
  }
  return execution->download(results);
}

Values Session::upload(const Values& inputs) {
  if (!compiled_) return inputs;
  const Lease execution = borrow();
  Values uploaded = execution->upload(inputs);
  execution->synchronize();  // Another stream may be the one that reads them.
  return uploaded;
}

Values Session::run_uploaded(const Values& inputs) {
  if (!compiled_) return run(inputs);
  const Lease execution = borrow();
  Values results = execution->enqueue(inputs);
  execution->synchronize();
  return results;
}

std::vector<LaunchInfo> Session::profile(const Values& inputs) {
  return compiled_ ? borrow()->profile(inputs) : std::vector<LaunchInfo>{};
}

RunStats Session::stats() const {
  const std::scoped_lock lock(mutex_);
  return idle_.empty() ? RunStats{} : idle_.back()->stats();
}

int64_t Session::plans_compiled() const { return compiled_ ? compiled_->plans_compiled() : 0; }

}  // namespace ortx
