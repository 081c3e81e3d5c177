#pragma once

#include "engine/values/dtype.h"
#include "engine/values/layout.h"

namespace ortx::cuda {

using BufferId = int32_t;

// A strided tensor in a buffer of the plan being recorded. Buffers get addresses later.
// Types narrower than a byte take a byte each here; they are packed only on their way in and out of a plan.
struct Array {
  BufferId buffer = -1;  // Negative for an omitted operand.
  DType type = DType::undefined;
  Layout layout;

  explicit operator bool() const { return buffer >= 0; }
  const Shape& shape() const { return layout.shape; }
  int64_t rank() const { return layout.rank(); }
  Size size() const { return layout.size(); }
  int64_t element_bytes() const { return ceil_div(bits_of(type), 8); }

  Array with(Layout other) const { return {buffer, type, std::move(other)}; }
  Array permuted(const Ints& order) const { return with(layout.permuted(order)); }
  Array broadcast(const Shape& to) const { return with(layout.broadcast(to)); }
  Array sliced(int64_t axis, Size start, Size count, int64_t step = 1) const {
    return with(layout.sliced(axis, start, count, step));
  }
  Array reshaped(const Shape& to) const;  // The strides must allow it, as dense ones always do.
  // As unsigned integers of the same width, so that kernels that only move elements compile once for each width.
  Array as_bits() const;
  // The most elements, up to 16 bytes of them, that one aligned access along `axis` can take.
  int vector_width(int64_t axis) const;
};

// From the start of the buffer to the end of the last element.
Size extent_in_bytes(const Layout& layout, DType type);

// The type's name in device code.
std::string_view device_name(DType type);

}  // namespace ortx::cuda
