// What every spelling of 8-bit quantisation comes down to. A "code" is an element of a quantised tensor.
#pragma once

#include "registry/ops/onnx/conv.h"
#include "registry/ops/onnx/matmul.h"

namespace ortx {

inline constexpr DTypeSet kIntegerCodes{DType::i8, DType::u8};
inline constexpr DTypeSet kFloatCodes{DType::f8e4m3fn, DType::f8e5m2};
inline constexpr DTypeSet kCodeTypes = kIntegerCodes | kFloatCodes;

// The element-wise steps, as Pointwise functions. Every input but the first may be omitted.
OpPtr quantize_op(DType codes);                  // (x, zero point): rounds x, adds the zero point, and saturates.
OpPtr dequantize_op(DType result = DType::f32);  // (codes, scale, zero point): (codes - zero point) * scale.

// The product of two tensors of codes, less their zero points. Integers are summed exactly, in int32. The 8-bit floats
// are summed in float32, and have no zero points. Scales, the bias and requantising are element-wise work behind it.
struct QuantizedProduct {
  enum Input : uint8_t { kA, kB, kAZero, kBZero };
  static DType sum_type(DType codes) { return is_float(codes) ? DType::f32 : DType::i32; }
};

// Neither operand is a vector. A zero point broadcasts to its operand, and does not vary along K.
struct QuantizedMatMul : MatMul {
  static constexpr std::string_view kName = "QuantizedMatMul";

  static Types types(const Types& inputs) { return {QuantizedProduct::sum_type(inputs[0].element)}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const QuantizedMatMul&) const = default;
};

// The image has one zero point, which is also its padding. That of the weights broadcasts to [filters, 1, 1...].
struct QuantizedConv : Conv {
  static constexpr std::string_view kName = "QuantizedConv";

  static Types types(const Types& inputs) { return QuantizedMatMul::types(inputs); }
  Shapes shapes(const Inputs& inputs) const { return Conv::shapes(Tensors{inputs[0], inputs[1]}); }
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const QuantizedConv&) const = default;
};

inline bool is_quantized_product(const Operator& op) { return op.as<QuantizedMatMul>() || op.as<QuantizedConv>(); }

// The int32 sums of integer codes along some axes, which are kept with size 1.
struct SumCodes {
  static constexpr std::string_view kName = "SumCodes";
  Ints axes;  // Ascending.

  static Types types(const Types& /*inputs*/) { return {DType::i32}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const SumCodes&) const = default;
};

}  // namespace ortx
