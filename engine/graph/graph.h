#pragma once

#include "engine/graph/operator.h"

namespace ortx {

using ValueId = int32_t;
using ValueIds = std::vector<ValueId>;
inline constexpr ValueId kNoValue = -1;  // An omitted input or output.

// A node as the model's file has it. Every node that ortx derives from it points back here.
struct Origin {
  std::string name;  // Never empty: import names an unnamed node. Inside a function, prefixed with the caller's.
  std::string op;
  std::string domain;  // Empty for ai.onnx.
  int version = 0;     // The operator's since_version.
  std::string gap;     // Why ortx has no operator for it, if it has none.
  std::vector<Attribute> attributes;
  std::shared_ptr<const Origin> caller;  // The node whose function body this one comes from.
};
using Origins = std::vector<std::shared_ptr<const Origin>>;

struct Node {
  OpPtr op;  // Null if the operator is unknown.
  ValueIds inputs;
  ValueIds outputs;
  Origins origins;
  bool derived = false;  // Made by a decomposition or a rewrite, so its operator is not that of its origin.
  // In the order of Operator::subgraph_names. The last `captures` inputs of the node are the outer values that its
  // subgraphs use, and are also the last inputs of every subgraph. In a segment, a node with a decomposition has that
  // as its one subgraph, which takes only captures.
  std::vector<std::shared_ptr<const Graph>> subgraphs;
  size_t captures = 0;

  size_t own_inputs() const { return inputs.size() - captures; }
};

// One axis of a declared shape: a size, a name such as "batch", or neither.
struct Dimension {
  std::optional<int64_t> size;
  std::string name;
};

struct ValueInfo {
  std::string name;
  Type type;
  // A constant, a traced tensor, a placeholder if only the shape is known, or nothing. Imported graphs have constants
  // only.
  std::optional<Tensor> known;
  // These two guide the planning of an input. The axes that have no size here are traced, and so are the elements of
  // an input that `holds_sizes`.
  std::vector<Dimension> declared_axes;
  bool holds_sizes = false;

  bool is_constant() const { return known && known->on_host(); }
};

// Nodes are in an order in which they can run, and each value is written once.
struct Graph {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  ValueIds inputs;  // An input that is a constant ignores what is passed for it.
  ValueIds outputs;

  ValueId add_value(Type type, std::optional<Tensor> known = std::nullopt, std::string name = {});
  ValueId add_tensor(const Tensor& known) { return add_value(known.type(), known); }

  Type type(ValueId id) const { return id == kNoValue ? Type{} : values[id].type; }
  Types types(std::span<const ValueId> ids) const;
  bool is_constant(ValueId id) const { return id != kNoValue && values[id].is_constant(); }
  bool has_values(ValueId id) const { return id != kNoValue && values[id].known && values[id].known->has_values(); }
  bool has_shape(ValueId id) const { return id == kNoValue || values[id].known.has_value(); }
  const Tensor& tensor(ValueId id) const;  // The shape must be known.
  const Shape& shape(ValueId id) const { return tensor(id).shape(); }
  Operands operands(std::span<const ValueId> ids) const;  // A value of unknown shape counts as omitted.
};

std::string describe(const Origin& origin);  // node "fc1" (Gemm-13)
std::string describe(const Node& node);

// The types of all the outputs that the node's operator can give.
Types infer_types(const Graph& graph, const Node& node);

// Whether every input has a shape, and those that the shape rule reads have values.
bool inputs_are_settled(const Graph& graph, const Node& node);

// A node of `op` with new output values, which have shapes if they can be told. The caller adds it to the graph.
Node make_node(Graph& graph, OpPtr op, ValueIds inputs, size_t output_count = 1);

// Removes the nodes that no output depends on.
void remove_dead_nodes(Graph& graph);

// For each node, the values that nothing needs once it has run.
std::vector<ValueIds> last_uses(const Graph& graph);

}  // namespace ortx
