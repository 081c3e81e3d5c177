// Checks of operands, and small steps that many decompositions take.
#pragma once

#include "registry/op.h"

namespace ortx {

inline constexpr int64_t kAnySize = -1;

// For operators with no ONNX schema: each input that is given is a tensor of a type in its entry of `allowed`.
void check_types(const Types& inputs, std::initializer_list<DTypeSet> allowed);
// The first input's type, which must be a float type, as a set for `check_types`.
DTypeSet leading_float(const Types& inputs);

// Input i's shape, which must be `expected`. `name` is what the specification calls the input.
Shape require_shape(const Inputs& inputs, size_t i, std::string_view name, const Shape& expected);
// The same for an input that may be omitted.
void check_optional_shape(const Inputs& inputs, size_t i, std::string_view name, const Shape& expected);
Size size_item(const Tensor& integer);  // Its one element, not pinned.
Size require_at_least(Size lowest, Size value, std::string_view name);
Size divide_evenly(Size value, int64_t parts, std::string_view name);  // Throws for a remainder.
// An attribute that names an element type, which must be among `allowed`. Undefined if it is absent or 0.
DType type_attribute(Attributes& attributes, std::string_view name, DTypeSet allowed);

// Input i of the decomposition, which may not be omitted.
ValueId required_input(const Decomposer& graph, size_t i);
// float16 and bfloat16 as float32, and anything else, an omitted value included, as it is.
ValueId widened(Decomposer& graph, ValueId x);
// op(x, value), with the value in x's type.
ValueId with_scalar(Decomposer& graph, std::string_view op, ValueId x, double value);
// op(x, y) in x's type, or x if y is omitted.
ValueId with_optional(Decomposer& graph, std::string_view op, ValueId x, ValueId y);
// 0, step, 2 * step and so on, as int64 of the given shape.
ValueId counting(Decomposer& graph, const Shape& shape, int64_t step = 1);
ValueId zeros(Decomposer& graph, DType type, const Shape& shape);

}  // namespace ortx
