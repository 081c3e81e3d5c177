#pragma once

#include "registry/op.h"

namespace ortx {

// Nodes that run as one kernel: element-wise operators, perhaps behind one Conv, MatMul or embedding lookup, which
// then comes first. Every node's output has the shape of the whole. The nodes are kept, so the reference runs them as
// they were.
struct Fused {
  static constexpr std::string_view kName = "Fused";
  std::shared_ptr<const Graph> body;

  const Node* anchor() const;  // That first node, if there is one.
  Types types(const Types& /*inputs*/) const { return body->types(body->outputs); }
  Shapes shapes(const Inputs& /*inputs*/) const { return {body->shape(body->outputs[0])}; }
  Tensors evaluate(const Inputs& inputs) const;
};

// The nodes inside a Fused or a JoinedProducts, or null.
const Graph* fused_body(const Operator& op);

}  // namespace ortx
