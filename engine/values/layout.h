#pragma once

#include <optional>

#include "engine/values/shape.h"

namespace ortx {

// Where a tensor's elements lie in a buffer, counted in elements. A stride may be zero or negative.
// An "order" lists the axes from the outermost in memory to the innermost: NHWC is {0, 2, 3, 1}.
struct Layout {
  Shape shape;
  Shape strides;
  Size offset = 0;

  static Layout dense(const Shape& shape);
  static Layout dense(const Shape& shape, const Ints& order);

  int64_t rank() const { return rank_of(shape); }
  Size size() const { return element_count(shape); }
  bool is_fixed() const { return shape.is_fixed() && strides.is_fixed() && offset.is_fixed(); }
  bool is_dense() const;  // Row-major with no gaps, from any offset.
  bool is_dense(const Ints& order) const { return permuted(order).is_dense(); }
  Ints order() const;  // Axes of size 1 and broadcast axes keep their place.
  int64_t offset_of(int64_t row_major_index) const;

  Layout permuted(const Ints& order) const;
  Layout broadcast(const Shape& to) const;
  Layout sliced(int64_t axis, Size start, Size count, int64_t step = 1) const;
  std::optional<Layout> reshaped(const Shape& to) const;  // Empty where strides cannot express it.

  bool operator==(const Layout&) const = default;
};

Ints channels_last_order(int64_t rank);

// Drops axes of size 1 and merges neighbours wherever every layout allows it. All have the same shape.
void merge_axes(std::span<Layout> layouts);

}  // namespace ortx
