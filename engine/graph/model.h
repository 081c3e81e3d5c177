#pragma once

#include <map>

#include "engine/graph/graph.h"

namespace ortx {

// A graph input or output as the file declares it.
struct Port {
  std::string name;
  Type type;
  std::optional<std::vector<Dimension>> shape;  // Empty if even the rank is open.
};

// Immutable once imported, and shared by all executions.
struct Model {
  std::shared_ptr<const Graph> graph;
  std::vector<Port> inputs;  // One for each of the graph's inputs. Initializers are not among them.
  std::vector<Port> outputs;
  std::map<std::string, int> opsets;  // By domain; ai.onnx is "".
};

}  // namespace ortx
