// What the passes for quantised models share: reading quantising steps out of a graph, and arithmetic on constants.
#pragma once

#include "registry/ops/internal/quantized.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/editor.h"

namespace ortx {

ValueId input_or_none(const Node& node, size_t i);

// Adds a node. If its inputs are all constants at hand, it gives the result as one, so scalars stay kernel arguments.
ValueId add_folded(Editor& editor, const OpPtr& op, const ValueIds& inputs);
ValueId add_folded(Editor& editor, std::string_view op, const ValueIds& inputs);
ValueId cast_to(Editor& editor, ValueId x, DType type);
ValueId float_scalar(Editor& editor, double value);
// The node again, with another first input.
ValueId with_source(Editor& editor, const Node& node, ValueId source);

// The one value of all the elements of a constant.
std::optional<double> uniform_value(const Editor& editor, ValueId id);
bool is_single(const Editor& editor, ValueId id);  // It is omitted, or has one element.
// A zero point at its simplest: omitted if it is all zeros, and a scalar if it is all one value.
ValueId plain_zero_point(Editor& editor, ValueId zero_point);

// A real tensor as (values - zero_point) * scale. The last two broadcast to it, and may be omitted.
struct Codes {
  ValueId values = kNoValue;
  ValueId scale = kNoValue;
  ValueId zero_point = kNoValue;
};
// The codes that x is dequantised from, brought past the views and padding in between.
std::optional<Codes> codes_of(Editor& editor, ValueId x);

// QuantizeLinear, as it is decomposed: Quantize(x / scale, zero_point), divided in x's type.
struct Quantizer {
  ValueId x = kNoValue;
  ValueId scale = kNoValue;
  ValueId zero_point = kNoValue;
  DType type = DType::undefined;

  static std::optional<Quantizer> match(Editor& editor, const Node& node);
  ValueId apply(Editor& editor, ValueId source) const;
};

// How many nodes and outputs of the graph read each value.
std::vector<int> count_uses(const Graph& graph);

}  // namespace ortx
