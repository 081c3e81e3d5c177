// From a node to its launches. Views cost nothing: they only change the strides with which the next kernel reads, and
// that is also how channels-last spreads through a graph.
#pragma once

#include "cuda_ops/cuda_device.h"
#include "cuda_ops/plan/recorder.h"

namespace ortx::cuda {

struct Lowering {
  Recorder& gpu;
  const DeviceOptions& device_options;
  const PlanOptions& options;
  const Chooser& chooser;

  // Chooses a kernel for a node of a rewritten segment, and records its launches. `work` has an array for each of the
  // node's inputs, and says how each output should be stored. It returns the outputs.
  std::vector<Array> lower(const Graph& graph, const Node& node, Recorder::Work work) const;
};

// Whether a kernel, ours or a library's, wants a node that could otherwise be decomposed.
Claim claim_of(const Graph& graph, const Node& node, const Target& target, const DeviceOptions& device_options,
               const PlanOptions& options, const Chooser& chooser);

}  // namespace ortx::cuda
