// What conversions between element types add to Pointwise.
#pragma once

#include "registry/ops/onnx/pointwise.h"

namespace ortx {

enum class RoundMode : uint8_t { up, down, nearest };

// "Cast", "SaturatingCast" (the largest value; whether infinities saturate too) or "CastToPowerOfTwo" (the RoundMode;
// whether it saturates).
Pointwise bind_cast(Attributes& attributes, int version);

// A value that float8e8m0 holds exactly.
double round_to_power_of_two(double x, RoundMode mode, bool saturate);

Tensor format_elements(const Tensor& numbers);
// As 64-bit numbers of the kind that `to` is, so that every integer is exact.
Tensor parse_elements(const Tensor& strings, DType to);

struct BitCast {
  static constexpr std::string_view kName = "BitCast";
  DType to;

  static BitCast bind(Attributes& attributes, int) { return {dtype_from_onnx(attributes.require<int64_t>("to"))}; }
  Types types(const Types& inputs) const;
  static Shapes shapes(const Inputs& inputs) { return {inputs.shape(0)}; }
  Tensors evaluate(const Inputs& inputs) const { return {Tensor(to, inputs.shape(0), inputs[0].storage())}; }
};

}  // namespace ortx
