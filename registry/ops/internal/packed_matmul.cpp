#include "registry/ops/internal/packed_matmul.h"

#include "engine/graph/reference.h"
#include "registry/ops/onnx/matmul.h"

namespace ortx {

Shapes PackedMatMul::shapes(const Inputs& inputs) {
  Shape shape = inputs.shape(kX);
  shape.back() = inputs.shape(kCodes)[0];
  return {shape};
}

Tensors PackedMatMul::evaluate(const Inputs& inputs) const {
  const Types type{inputs[kX].type()};
  const Tensor rows = run_reference(*make_op(expand), Tensors(inputs.all().begin() + 1, inputs.all().end()), type)[0];
  const Tensor weights = gather_strided(rows, Layout::dense(rows.shape()).permuted({1, 0}));
  return run_reference(*make_op(MatMul{}), Tensors{inputs[kX], weights}, type);
}

}  // namespace ortx
