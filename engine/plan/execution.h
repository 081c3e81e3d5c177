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

// Runs a graph on a device, planning for each new set of input shapes. It serves one run at a time.
class Execution {
 public:
  Execution(std::shared_ptr<const Graph> graph, std::shared_ptr<Device> device, PlanOptions options = {});
  ~Execution();
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  // From the host to the host.
  Values run(const Values& inputs) { return download(enqueue(inputs)); }

  // The same in steps. `enqueue` takes values in either place, and its results may be in either.
  Values upload(const Values& values);
  Values enqueue(const Values& inputs);
  void synchronize();
  Values download(const Values& values);
  // In place of `download`: queues the copy of a result into the caller's own memory on the device.
  void deliver(const Tensor& result, Tensor& to);

  // One run, with each launch timed.
  std::vector<LaunchInfo> profile(const Values& inputs);
  const RunStats& stats() const;

 private:
  class Executor;
  std::unique_ptr<Executor> executor_;
};

}  // namespace ortx
