#include "registry/rewrites/fused.h"

#include "engine/graph/reference.h"
#include "registry/ops/internal/quantized.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/joined_products.h"

namespace ortx {

const Node* Fused::anchor() const { return body->nodes.front().op->as<Pointwise>() ? nullptr : &body->nodes.front(); }

Tensors Fused::evaluate(const Inputs& inputs) const {
  const Values values(inputs.all().begin(), inputs.all().end());
  if (!is_quantized_product(*body->nodes.front().op)) return {run_reference(*body, values)[0].tensor()};
  // Its only floats may be constants. The checker moves those, to learn which codes a rounding error can change.
  Graph open = *body;
  for (const ValueId id : open.inputs) open.values[id].known = std::nullopt;
  return {run_reference(open, values)[0].tensor()};
}

const Graph* fused_body(const Operator& op) {
  if (const auto* fused = op.as<Fused>()) return fused->body.get();
  const auto* joined = op.as<JoinedProducts>();
  return joined ? joined->body.get() : nullptr;
}

}  // namespace ortx
