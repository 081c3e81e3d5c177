// The quantisation steps that other families decompose.
#pragma once

#include "registry/op.h"

namespace ortx {

// Which scale and zero point each element of a tensor has.
struct Granularity {
  int64_t axis = 1;
  int64_t block_size = 0;  // 0 is one scale for the tensor, or for each index along the axis.

  // A scale or zero point, made to broadcast to `shape`. An omitted one stays so.
  ValueId spread(Decomposer& graph, ValueId parameter, const Shape& shape) const;
};

// Gives uint8 codes that span the input's range and 0, and then their scale and zero point.
struct DynamicQuantizeLinear {
  static constexpr std::string_view kName = "DynamicQuantizeLinear";

  static DynamicQuantizeLinear bind(Attributes&, int) { return {}; }
  static Types types(const Types&) { return {DType::u8, DType::f32, DType::u8}; }
  static Shapes shapes(const Inputs& inputs) { return {inputs.shape(0), Shape{}, Shape{}}; }
  static ValueIds decompose(Decomposer& graph);
  bool operator==(const DynamicQuantizeLinear&) const = default;
};

// (x - zero_point) * scale in float32. The last two broadcast to x, and the zero point may be omitted.
ValueId dequantize(Decomposer& graph, ValueId x, ValueId scale, ValueId zero_point);

// An operand of a matrix product, with its zero point and scale. Each has one value, or one for each row on the left
// and for each column on the right. The zero point may be omitted.
struct QuantizedMatrix {
  ValueId values = kNoValue;
  ValueId zero_point = kNoValue;
  ValueId scale = kNoValue;
};
// The product of what the two stand for, in float32. Integers are summed exactly before they are scaled.
ValueId quantized_product(Decomposer& graph, const QuantizedMatrix& a, const QuantizedMatrix& b,
                          ValueId divisor = kNoValue);

}  // namespace ortx
