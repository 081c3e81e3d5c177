#include "registry/ops/internal/rotate_heads.h"

#include "engine/graph/reference.h"

namespace ortx {
namespace {

Tensors operands_of(const Inputs& inputs, size_t heads) {
  return {inputs[heads], inputs[RotateHeads::kCosines], inputs[RotateHeads::kSines], inputs[RotateHeads::kPositions]};
}

}  // namespace

Shapes RotateHeads::shapes(const Inputs& inputs) const {
  return {rotary.shapes(operands_of(inputs, kQuery))[0], rotary.shapes(operands_of(inputs, kKey))[0],
          inputs.shape(kValue)};
}

Tensors RotateHeads::evaluate(const Inputs& inputs) const {
  const auto rotated = [&](Input heads) {
    return run_reference(*make_op(rotary), operands_of(inputs, heads), Types{inputs[heads].type()})[0];
  };
  return {rotated(kQuery), rotated(kKey), inputs[kValue]};
}

}  // namespace ortx
