#include "registry/rewrites/fused.h"

#include "engine/graph/reference.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/step_products.h"

namespace ortx {

const Node* Fused::anchor() const { return body->nodes.front().op->as<Pointwise>() ? nullptr : &body->nodes.front(); }

Tensors Fused::evaluate(const Inputs& inputs) const {
  return {run_reference(*body, Values(inputs.all().begin(), inputs.all().end()))[0].tensor()};
}

const Graph* fused_body(const Operator& op) {
  if (const auto* fused = op.as<Fused>()) return fused->body.get();
  const auto* step = op.as<StepProducts>();
  return step ? step->body.get() : nullptr;
}

}  // namespace ortx
