// A graph compiled for all the requests that meet some conditions, and that plan sized for one of them.
#pragma once

#include <mutex>

#include "engine/plan/specialize.h"
#include "engine/sizes/trace.h"

namespace ortx {

// One variant of a graph. All streams share it.
struct Plan {
  std::shared_ptr<const Graph> graph;
  Specialization stages;  // Its segment has moved to `segment`.
  std::shared_ptr<Segment> segment;

  std::mutex mutex;  // For the trace, which holds the sizes of one request, and for the segment.
  Trace trace;

  // Gives the trace a request's sizes. False if the request differs in a rank, in a fixed size or in a fixed value.
  bool take(const Values& inputs, const FetchInput& fetch);
  // Works out the sizes that the plan ties to others, such as a mask's length. False if the shapes are not of this
  // plan's kind: they differ in a rank, or in which sizes are fixed. It takes the lock.
  bool complete(Shapes& shapes);
};

// It belongs to one stream, and nothing in it is traced.
struct SizedPlan {
  std::shared_ptr<const Graph> graph;
  std::shared_ptr<Plan> plan;
  Shapes input_shapes;
  std::vector<std::pair<size_t, Tensor>> read_inputs;
  Values constants;
  std::unique_ptr<Program> program;  // If the plan has a segment.
  std::vector<LaunchInfo> library_launches;

  bool serves(const Values& inputs, const FetchInput& fetch) const;
  Tensors segment_inputs(const Values& inputs) const;
};

// For the request that the plan's trace holds. The trace must be the current one.
std::shared_ptr<SizedPlan> size_plan(const std::shared_ptr<Plan>& plan, Stream& stream);

}  // namespace ortx
