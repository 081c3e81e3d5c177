#include "cuda_ops/array.h"

#include <array>
#include <numeric>

#include "engine/support/error.h"

namespace ortx::cuda {

Array Array::reshaped(const Shape& to) const {
  std::optional<Layout> result = layout.reshaped(to);
  if (!result) internal_error("the array's strides do not allow the reshape");
  return with(*std::move(result));
}

Array Array::as_bits() const {
  if (!*this) return *this;
  switch (element_bytes()) {
    case 1: return {buffer, DType::u8, layout};
    case 2: return {buffer, DType::u16, layout};
    case 4: return {buffer, DType::u32, layout};
    case 8: return {buffer, DType::u64, layout};
    default: return *this;
  }
}

int Array::vector_width(int64_t axis) const {
  if (layout.strides[axis] != 1) return 1;
  int64_t width = common_divisor(common_divisor(16 / element_bytes(), layout.offset), shape()[axis]);
  for (int64_t other = 0; other < rank(); ++other)
    if (other != axis && shape()[other] > 1) width = common_divisor(width, layout.strides[other]);
  return static_cast<int>(width);
}

Size extent_in_bytes(const Layout& layout, DType type) {
  if (layout.size() == 0) return 0;
  Size elements = layout.offset + 1;
  for (int64_t axis = 0; axis < layout.rank(); ++axis)
    elements += (layout.shape[axis] - 1) * larger(layout.strides[axis], 0);
  return checked_multiply(elements, ceil_div(bits_of(type), 8));
}

std::string_view device_name(DType type) {
  static constexpr std::array kNames{"None",   "float",    "u8",         "i8",     "u16",        "i16", "i32", "i64",
                                     "None",   "bool",     "f16",        "double", "u32",        "u64", "c64", "c128",
                                     "bf16",   "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "u4",  "i4",  "f4e2m1",
                                     "f8e8m0", "u2",       "i2",         "f6e2m3", "f6e3m2"};
  return kNames[static_cast<size_t>(type)];
}

}  // namespace ortx::cuda
