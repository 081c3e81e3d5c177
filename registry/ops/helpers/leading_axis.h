// How control operators take tensors apart and put them together, whether those are on the host or on a device.
#pragma once

#include "registry/op.h"

namespace ortx {

// Moves one axis to the front, or back from there.
class AxisMover {
 public:
  // If `reverses`, the axis also changes direction.
  explicit AxisMover(int64_t axis, bool reverses = false);

  int64_t axis() const { return axis_; }
  Tensor to_front(const Tensor& tensor, Runner& runner) const { return apply(to_front_, tensor, runner); }
  Tensor from_front(const Tensor& tensor, Runner& runner) const { return apply(from_front_, tensor, runner); }

 private:
  Tensor apply(const OpPtr& op, const Tensor& tensor, Runner& runner) const;

  int64_t axis_;
  bool reverses_;
  OpPtr to_front_;
  OpPtr from_front_;
};

// Both share the elements, unless those are packed.
Tensor take_rows(const Tensor& tensor, int64_t first, int64_t count, Runner& runner);
Tensor take_row(const Tensor& tensor, int64_t index, Runner& runner);

// Collects rows in blocks, so that a long loop holds its elements rather than a tensor for each iteration.
class RowStack {
 public:
  void push(const Tensor& row, Runner& runner);
  Tensor finish(Runner& runner);  // There is at least one row.

 private:
  Tensors blocks_;
  Tensors rows_;
};

}  // namespace ortx
