// Partial evaluation: what a graph comes down to for inputs of given ranks.
#pragma once

#include <functional>

#include "engine/plan/device.h"

namespace ortx {

// A graph, and the slots that its inputs come from. Its outputs fill the next free slots.
struct Stage {
  std::shared_ptr<Graph> graph;  // Null if the stage has no work.
  std::vector<size_t> inputs;
};

// Stages that run in turn. The slots start as the graph's inputs, followed by `constants`, which may be traced.
struct Specialization {
  Values constants;
  Stage segment;  // For the device: every shape is known, and shape arithmetic is gone.
  Stage eager;    // Control flow, containers and CPU fallbacks, run one node at a time.
  // What needs a value or a shape from the stages above. Each part is specialised in its turn.
  std::vector<Stage> rest;
  std::vector<size_t> outputs;

  // What stands for the request in the trace: each input's shape, and the values of those that shape rules read.
  Shapes input_shapes;  // Empty for an input that is not a tensor.
  std::vector<std::pair<size_t, Tensor>> read_inputs;
};

// Gives input i on the host.
using FetchInput = std::function<const Tensor&(size_t)>;

enum class OpenSizes : uint8_t { traced, fixed };

// Runs under a trace. Sizes of 0 and 1, which broadcast or leave no work, are always fixed.
Specialization specialize(const Graph& graph, const Values& inputs, const Device& device, const FetchInput& fetch,
                          OpenSizes sizes = OpenSizes::traced);

// Whether the node runs through a Runner. An operator that is both a view and a control operator is a view of tensors.
bool runs_as_control(const Graph& graph, const Node& node);

}  // namespace ortx
