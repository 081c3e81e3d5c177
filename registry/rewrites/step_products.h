#pragma once

#include "registry/op.h"

namespace ortx {

// Nodes that run as one kernel: in a decoder's step, perhaps a norm; then one product of its result with weights, or
// the two of a gated MLP; then element-wise operators. The first input is what the norm, or else the products, read.
struct StepProducts {
  static constexpr std::string_view kName = "StepProducts";
  std::shared_ptr<const Graph> body;

  const Node* norm() const;
  std::span<const Node> products() const;
  Types types(const Types& /*inputs*/) const { return body->types(body->outputs); }
  Shapes shapes(const Inputs& /*inputs*/) const { return {body->shape(body->outputs[0])}; }
  Tensors evaluate(const Inputs& inputs) const;
};

}  // namespace ortx
