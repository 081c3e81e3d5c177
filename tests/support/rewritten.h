#pragma once

#include "cuda_ops/cuda_device.h"
#include "engine/graph/reference.h"
#include "engine/plan/specialize.h"
#include "engine/sizes/trace.h"
#include "registry/rewrites/rewrites.h"
#include "tests/devices/backends.h"
#include "tests/support/sketch.h"

namespace ortx::test {

// The sketch's graph after the passes. The reference must give the same on it as before.
inline Graph rewritten(const Sketch& sketch, const AskKernels& ask_kernels,
                       std::optional<Tolerance> tolerance = std::nullopt, const PlanOptions& options = {}) {
  const auto device = cuda::make_device(dry_backend(90, Compile::nothing));
  Trace trace;
  const Trace::Scope scope(trace);
  const FetchInput fetch = [&](size_t i) -> const Tensor& { return sketch.inputs[i].tensor(); };
  const Stage segment = specialize(sketch.graph, sketch.inputs, *device, fetch).segment;
  run_passes(*segment.graph, ask_kernels, options);
  Graph graph = at_current_sizes(*segment.graph);

  Values inputs;
  for (const size_t slot : segment.inputs) inputs.push_back(sketch.inputs[slot]);
  check_close(run_reference(graph, inputs)[0].tensor(), run_reference(sketch.graph, sketch.inputs)[0].tensor(),
              tolerance);
  return graph;
}

}  // namespace ortx::test
