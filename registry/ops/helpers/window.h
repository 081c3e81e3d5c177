// The sliding window that convolutions and pools share.
#pragma once

#include "registry/op.h"

namespace ortx {

// A window settled for one input. Every member has one entry for each spatial axis, and along it tap k of output o
// reads input o * strides - pads_begin + k * dilations. With ceil_mode, the last window may reach beyond pads_end.
struct Window {
  Shape input;
  Ints kernel;
  Ints strides;
  Ints dilations;
  Shape pads_begin;
  Shape pads_end;
  Shape output;

  int64_t rank() const { return rank_of(kernel); }
  int64_t taps() const { return element_count(kernel); }
  int64_t extent(int64_t axis) const;  // From the first tap to the last, both included.
  Size position(int64_t axis, Size output_index, int64_t tap) const {
    return output_index * strides[axis] - pads_begin[axis] + tap * dilations[axis];
  }
  // The size that the window would bring down to `input`, for operators that run it backwards. It may be negative.
  Size transposed_size(int64_t axis) const;
  Shape output_shape(Size batch, Size channels) const;
};

enum class AutoPad : uint8_t { not_set, same_upper, same_lower, valid };

// As the node has them. An empty list stands for its default.
struct WindowAttributes {
  AutoPad auto_pad = AutoPad::not_set;
  Ints kernel_shape;
  Ints pads;  // All the beginnings, then all the ends.
  Ints strides;
  Ints dilations;
  bool ceil_mode = false;
  bool pads_overhang = false;  // What the last window of ceil_mode reaches beyond the padding is padding too.

  static WindowAttributes bind(Attributes& attributes);
  // `x` is [batch, channels, spatial...], and `kernel` has the spatial axes only.
  Window resolve(const Shape& x, const Ints& kernel) const;
  Window resolve(const Shape& x) const { return resolve(x, kernel_shape); }
  // The checked lists with their defaults, before auto_pad is applied and without `output`.
  Window as_written(const Shape& x, const Ints& kernel) const;
  bool pads_to_same() const { return auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower; }
  bool operator==(const WindowAttributes&) const = default;
};

// The sizes after the batch and channel axes. Throws if there are none.
Shape spatial_sizes(const Shape& shape);

// The coordinates of the i-th element of `shape`, in row-major order.
Ints coordinates_of(int64_t i, const Shape& shape);

}  // namespace ortx
