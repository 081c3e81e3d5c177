#pragma once

#include "registry/op.h"

namespace ortx {

// Squeeze-and-excitation: the mean of each channel of an image goes through two small layers, which give a gate for
// each channel, and element-wise work then applies the gates.
//
// The first input is the image, [batch, channels, spatial...]. The inputs of the three stages follow in turn.
struct SqueezeExcite {
  static constexpr std::string_view kName = "SqueezeExcite";

  struct Stage {
    std::shared_ptr<const Graph> body;  // As that of a Fused node. In a layer, it starts with a Conv or a MatMul.
    size_t first_input = 0;             // Of the node.
    size_t chained = 0;                 // The body's input that the stage before gives. The node omits it.
  };
  Stage reduce;
  Stage expand;
  Stage apply;

  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const { return {inputs.shape(0)}; }
  Tensors evaluate(const Inputs& inputs) const;
};

}  // namespace ortx
