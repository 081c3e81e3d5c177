// What a caller gives, against what the model declares. Each throws ModelError.
#pragma once

#include "engine/graph/model.h"

namespace ortx {

void check_type(const Port& input, const Value& value);
// Only the rank and the fixed sizes: exporters give one name to axes that differ.
void check_shape(const Port& input, const Shape& shape);
// Each must name one of the graph's nodes or operators.
void check_node_names(const Graph& graph, const Strings& names);

}  // namespace ortx
