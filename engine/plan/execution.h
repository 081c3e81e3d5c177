#pragma once

#include <map>

#include "engine/plan/device.h"

namespace ortx {

struct Fallback {
  std::shared_ptr<const Origin> node;
  std::string reason;
};

// What the latest run did.
struct RunStats {
  int64_t launches = 0;
  int64_t segments = 0;
  int64_t copies = 0;                        // Between host and device, either way.
  std::vector<Fallback> fallbacks;           // Each node once.
  std::map<std::string, Origins> libraries;  // For each library that ran, its nodes, each once.
  ArenaUse arena;                            // That of the segment that needs most.
};

class CompiledModel;
struct SizedPlan;

// Sees a request whose shapes the Execution has not met lately, before its program is prepared.
using NewShapeHook = std::function<void(const Values& inputs, const SizedPlan&, Stream&)>;

// Runs a compiled model on a stream of its own, sizing a plan for each new set of shapes. It serves one run at a time.
class Execution {
 public:
  explicit Execution(std::shared_ptr<CompiledModel> model, NewShapeHook on_new_shape = nullptr);
  Execution(std::shared_ptr<const Graph> graph, std::shared_ptr<Device> device, PlanOptions options = {});
  ~Execution();
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  // From the host to the host.
  Values run(const Values& inputs) { return download(enqueue(inputs)); }

  // The same in steps. `enqueue` takes values in either place, and its results may be in either.
  Values upload(const Values& values);
  Values enqueue(const Values& inputs, const ProvideOutput& provide = nullptr);
  void synchronize();
  Values download(const Values& values);
  // In place of `download`: queues the copy of a result into the caller's own memory, unless it is there already. A
  // copy to the host is waited for.
  void deliver(const Tensor& result, Tensor& to);

  // One run, with each launch timed.
  std::vector<LaunchInfo> profile(const Values& inputs);
  const RunStats& stats() const;
  Stream& stream();
  // Has `visit` see each plan of later runs, just before it runs.
  void observe_plans(std::function<void(const SizedPlan&)> visit);

 private:
  class Executor;
  std::unique_ptr<Executor> executor_;
};

}  // namespace ortx
