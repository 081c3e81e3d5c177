// Holds a node against its operator's schema: its version, its operands and their types.
#pragma once

#include "engine/graph/graph.h"
#include "engine/onnx/schemas.h"

namespace ortx {

// What an operator's name means at an opset.
struct Resolution {
  int version = 0;
  const Schema* schema = nullptr;            // Null outside ONNX's specification.
  const OpDefinition* definition = nullptr;  // Null if ortx has no operator for this version,
  std::string gap;                           // and then why.
};
Resolution resolve_operator(const OperatorTable& operators, const std::string& domain, std::string_view name,
                            int opset);

// How many of a node's operands count: omitted optional ones at the end do not.
size_t listed_operands(const std::vector<bool>& present, const std::vector<FormalOperand>* formals, size_t at_least);

// Throws ModelError unless the schema allows these inputs, attributes and count of outputs. Unknown types pass.
void check_signature(const Schema& schema, const Graph& graph, const ValueIds& inputs, size_t output_count,
                     const std::vector<Attribute>& attributes);

// False downstream of an unknown operator.
bool has_known_types(const Graph& graph, std::span<const ValueId> ids);

// The types of a node's `count` outputs. Where the operator or an input's type is unknown, those that still follow
// from the schema; the others are undefined.
Types output_types(const Schema* schema, const Graph& graph, const Node& node, size_t count);

}  // namespace ortx
