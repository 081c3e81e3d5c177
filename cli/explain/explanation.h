// What planning a model comes to.
#pragma once

#include "cli/explain/explain.h"
#include "cli/report/run_header.h"
#include "engine/sizes/trace.h"

namespace ortx::cli {

struct Refusal {
  std::string who;  // A pass, or a fast kernel.
  Origins nodes;
  std::string why;
};

struct Explanation {
  RunHeader header;
  std::vector<LaunchInfo> launches;
  std::vector<LaunchInfo> per_shape_launches;
  std::vector<std::pair<std::string, int64_t>> passes;  // With the nodes that each leaves, over all segments.
  std::vector<Refusal> refusals;
  std::vector<Trace::Explanation> conditions;
  Strings dump;

  int64_t gpu_bytes = 0;
  double compile_ms = 0;
  double size_ms = 0;
};

Strings target_names();
// `header` has the model.
Explanation explain(RunHeader header, const ExplainOptions& options);

}  // namespace ortx::cli
