// Shapes without running the model, for the sizes of copies.
#pragma once

#include "registry/coverage/assessment.h"

namespace ortx::coverage {

// Placeholders from the operator's shape rule, or values if they and the inputs are few and at hand.
Tensors results_by_shape_rule(const Operator& op, const Inputs& inputs, const Types& types);

// The values of the model's graph, where each input whose every axis has a size is a placeholder.
Graph with_input_shapes(const Model& model, const NamedSizes& sizes);

// Gives a shape to each value that the operators' rules can tell. It computes small tensors only, so reads no weights.
void propagate_shapes(const std::vector<Node>& nodes, Graph& shaped);

}  // namespace ortx::coverage
