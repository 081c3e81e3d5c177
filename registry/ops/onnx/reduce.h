#pragma once

#include "registry/op.h"

namespace ortx {

enum class Reduction : uint8_t { sum, mean, max, min, product, l1, l2, sum_square, log_sum, log_sum_exp, lp };

// Every Reduce* operator and global pool. NaN propagates through max and min.
struct Reduce {
  Reduction reduction = Reduction::sum;
  Ints axes;  // Unless a second input gives them. No axes means all of them.
  bool keepdims = true;
  bool noop_with_empty_axes = false;  // No axes means none; the steps before and after the sum still apply.
  bool spatial = false;               // A global pool: the axes are all but the first two.
  double p = 2;                       // For Reduction::lp.

  static Reduce bind(std::string_view name, Attributes& attributes, int version);
  std::string_view name() const;
  Traits traits() const { return {.shape_inputs = {1}}; }
  // Whether even integers are reduced in floating point, and truncated at the end.
  bool needs_reals() const { return reduction == Reduction::l2 || reduction >= Reduction::log_sum; }
  Ints reduced_axes(const Inputs& inputs) const;  // Ascending, and not negative.
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Shape> trace(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Reduce&) const = default;
  Doubles float_attributes() const { return {p}; }
};

// ArgMax and ArgMin. As in NumPy, NaN beats every number in both.
struct ArgReduce {
  bool largest = true;
  int64_t axis = 0;
  bool keepdims = true;
  bool select_last = false;

  static ArgReduce bind(std::string_view name, Attributes& attributes, int version);
  std::string_view name() const { return largest ? "ArgMax" : "ArgMin"; }
  Types types(const Types&) const { return {DType::i64}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const ArgReduce&) const = default;
};

// `shape` with each of the ascending `axes` set to 1, or left out.
Shape reduced_shape(Shape shape, const Ints& axes, bool keepdims);

// The attribute p of LpPool and GlobalLpPool.
double bind_norm_order(Attributes& attributes, int version);

}  // namespace ortx
