#pragma once

#include "engine/graph/graph.h"
#include "registry/op.h"

namespace ortx {

// Any operator whose every output element is a function of the same element of its broadcast inputs. These are what
// the planner fuses. On the GPU it is `pointwise::<function><Output>(inputs..., parameters...)`.
struct Pointwise {
  // Its ONNX name, unless an attribute picks another function: Gelu with approximate="tanh" is GeluTanh.
  std::string_view function;
  Doubles parameters;           // Numeric attributes, in the function's order.
  DType to = DType::undefined;  // The output type, where an attribute gives it.

  static Pointwise bind(std::string_view name, Attributes& attributes, int version);
  std::string_view name() const { return function; }
  Types types(const Types& inputs) const;
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Shape> trace(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Pointwise&) const = default;
  Doubles float_attributes() const { return parameters; }
};

// Whether there is a node, and it is a Pointwise of that function.
inline bool is_function(const Node* node, std::string_view function) {
  const Pointwise* op = node ? node->op->as<Pointwise>() : nullptr;
  return op && op->function == function;
}

}  // namespace ortx
