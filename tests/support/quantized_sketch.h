#pragma once

#include <cmath>

#include "tests/support/sketch.h"

namespace ortx::test {

// Over the whole range of int8 or uint8.
inline Tensor random_codes(DType type, const Shape& shape) {
  return type == DType::i8 ? random(type, shape, -128, 127) : random(type, shape, 0, 255);
}

struct Encoding {
  DType type = DType::i8;
  double scale = 1;
  double zero_point = 0;
};

// A graph in the QDQ form.
struct QuantizedSketch : Sketch {
  ValueId quantize(ValueId x, const Encoding& to) { return add("QuantizeLinear", with(x, to)); }
  ValueId dequantize(ValueId codes, const Encoding& from) { return add("DequantizeLinear", with(codes, from)); }
  ValueId round_trip(ValueId x, const Encoding& through) { return dequantize(quantize(x, through), through); }

  // int8, with a scale for each index of `axis`. A product with them keeps the size of its input.
  ValueId quantized_weights(const Shape& shape, int64_t axis) {
    const double step = 1 / (74 * std::sqrt(static_cast<double>(int64_t{element_count(shape) / shape[axis]})));
    return add("DequantizeLinear",
               {constant(random_codes(DType::i8, shape)), constant(random(DType::f32, {shape[axis]}, step / 2, step))},
               {{"axis", axis}});
  }

 private:
  ValueIds with(ValueId x, const Encoding& encoding) {
    return {x, scalar(encoding.scale), constant(Tensor::scalar(encoding.type, encoding.zero_point))};
  }
};

}  // namespace ortx::test
