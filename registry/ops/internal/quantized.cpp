#include "registry/ops/internal/quantized.h"

#include "engine/graph/reference.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/reduce.h"

namespace ortx {
namespace {

// In double, where sums of such products are exact, and the reference multiplies many times faster than in integers.
Tensor centred(const Inputs& inputs, size_t codes, size_t zero_point) {
  const Tensors operands{inputs[codes], Tensor{}, inputs.has(zero_point) ? inputs[zero_point] : Tensor{}};
  return run_reference(*dequantize_op(DType::f64), operands, {DType::f64})[0];
}

void multiply_centred(const OpPtr& product, const Inputs& inputs, Tensor& y) {
  const Tensors operands{centred(inputs, QuantizedProduct::kA, QuantizedProduct::kAZero),
                         centred(inputs, QuantizedProduct::kB, QuantizedProduct::kBZero)};
  y.assign(run_reference(*product, operands, {DType::f64})[0].to<double>());
}

}  // namespace

OpPtr quantize_op(DType codes) { return make_op(Pointwise{.function = "Quantize", .to = codes}); }
OpPtr dequantize_op(DType result) { return make_op(Pointwise{.function = "Dequantize", .to = result}); }

void QuantizedMatMul::reference(const Inputs& inputs, Outputs& outputs) const {
  multiply_centred(make_op<MatMul>(*this), inputs, outputs[0]);
}

void QuantizedConv::reference(const Inputs& inputs, Outputs& outputs) const {
  multiply_centred(make_op<Conv>(*this), inputs, outputs[0]);
}

Shapes SumCodes::shapes(const Inputs& inputs) const { return {reduced_shape(inputs.shape(0), axes, true)}; }

void SumCodes::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor wide = Tensor::of(DType::i32, inputs.shape(0), inputs[0].to<int64_t>());
  outputs[0] = run_reference(*make_op(Reduce{.axes = axes}), Tensors{wide}, {DType::i32})[0];
}

}  // namespace ortx
