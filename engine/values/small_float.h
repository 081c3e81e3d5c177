// The floating-point types of 16 bits and fewer, to and from double.
#pragma once

#include <cstdint>

#include "engine/values/dtype.h"

namespace ortx {

double decode_small_float(DType type, uint32_t code);

// Rounds to nearest, ties to even. What is too large becomes infinity, or NaN in a type without one, or the largest
// value in a type with neither. A saturating conversion clamps to `largest_finite` first.
uint32_t encode_small_float(DType type, double value);

double largest_finite(DType float_type);

}  // namespace ortx
