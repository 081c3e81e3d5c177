// For operators that are another operator with steps before and after it.
#pragma once

#include "registry/op.h"

namespace ortx {

// Binds another operator, at its newest version, from this node's own attributes.
OpPtr bind_delegate(std::string_view name, Attributes& attributes, std::string_view domain = {});

// Between [batch, spatial..., channels] and [batch, channels, spatial...]. Both are views.
ValueId to_channels_first(Decomposer& graph, ValueId x);
ValueId to_channels_last(Decomposer& graph, ValueId x);

// The i-th of `count` equal parts of the last axis.
ValueId last_axis_part(Decomposer& graph, ValueId x, int64_t i, int64_t count);

// Like `zeros`, but with no constant of that size.
ValueId broadcast_zeros(Decomposer& graph, DType type, const Shape& shape);

// Whether the node gives input i.
inline bool is_given(const Types& inputs, size_t i) { return i < inputs.size() && inputs[i] != Type{}; }

}  // namespace ortx
