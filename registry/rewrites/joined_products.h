#pragma once

#include "registry/op.h"

namespace ortx {

// Nodes that run as one kernel: perhaps a norm; then one product of its result with weights, or the two of a gated MLP;
// then element-wise operators. The first input is what the norm, or else the products, read. After the result, a
// folded norm may give its mean and the reciprocal of its deviation.
struct JoinedProducts {
  static constexpr std::string_view kName = "JoinedProducts";
  std::shared_ptr<const Graph> body;
  bool has_folded_norm = false;  // The weights come from a FoldNorm, so the norm need only scale each row of sums.

  const Node* norm() const;
  std::span<const Node> products() const;
  Types types(const Types& /*inputs*/) const { return body->types(body->outputs); }
  Shapes shapes(const Inputs& /*inputs*/) const;
  Tensors evaluate(const Inputs& inputs) const;
};

// Whether the node is a Reshape that leaves the last axis as it is.
bool keeps_rows(const Graph& graph, const Node& node);

}  // namespace ortx
