#pragma once

#include "engine/values/tensor.h"

namespace ortx {

// A tensor of a type narrower than a byte, from its elements' bits, one element to a byte.
Tensor pack_codes(DType type, const Shape& shape, const std::byte* codes);

}  // namespace ortx
