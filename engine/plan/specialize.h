// Partial evaluation: what a graph comes down to for inputs of given shapes.
#pragma once

#include <functional>

#include "engine/plan/device.h"

namespace ortx {

// A graph, and the slots that its inputs come from. Its outputs fill the next free slots.
struct Stage {
  std::shared_ptr<Graph> graph;  // Null if the stage has no work.
  std::vector<size_t> inputs;
};

// Stages that run in turn. The slots start as the graph's inputs, followed by `constants`.
struct Specialization {
  Values constants;
  Stage segment;  // For the device: every shape is known, and shape arithmetic is gone.
  Stage eager;    // Control flow, containers and CPU fallbacks, run one node at a time.
  // What needs a value or a shape from the stages above. Each part is specialised in its turn.
  std::vector<Stage> rest;
  std::vector<size_t> outputs;
  // The inputs whose values were folded in, and so must be the same whenever this is reused.
  std::vector<std::pair<size_t, Tensor>> read_inputs;
};

// `to_host` fetches an input whose value a shape rule reads.
Specialization specialize(const Graph& graph, const Values& inputs, const Device& device,
                          const std::function<Tensor(const Tensor&)>& to_host);

using KeepsWhole = std::function<bool(const Graph&, const Node&)>;

// Opens the decompositions that the device had kept whole in a segment, but for those that `keeps_whole` picks.
Graph open_compositions(const Graph& segment, const Device& device, const KeepsWhole& keeps_whole);

// Whether the node runs through a Runner. An operator that is both a view and a control operator is a view of tensors.
bool runs_as_control(const Graph& graph, const Node& node);

}  // namespace ortx
