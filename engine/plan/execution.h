#pragma once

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
  int64_t copies = 0;               // Between host and device, either way.
  std::vector<Fallback> fallbacks;  // Each node once.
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

  // One run, with each launch timed.
  std::vector<LaunchInfo> profile(const Values& inputs);
  const RunStats& stats() const;

 private:
  class Executor;
  std::unique_ptr<Executor> executor_;
};

}  // namespace ortx
