// The gated linear units: an activation of one input, times the other.
#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

struct GatedLinearUnit {
  std::string_view name;
  OpPtr activation;

  static GatedLinearUnit bind(std::string_view name, Attributes& attributes, int) {
    if (name == "SwiGLU") return {name, bind_newest("Swish", {{"alpha", attributes.get<double>("alpha", 1)}})};
    return {name, bind_newest("Gelu", {{"approximate", attributes.get<std::string>("approximate", "none")}})};
  }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    require_shape(graph.inputs(), 1, "B", graph.inputs().shape(0));
    const ValueId gate = graph.add(activation, {widened(graph, graph.input(0))});
    return {graph.cast(with_optional(graph, "Mul", gate, graph.input(1)), graph.type(graph.input(0)))};
  }
};

}  // namespace

ORTX_OP(GatedLinearUnit, "SwiGLU", {28});
ORTX_OP(GatedLinearUnit, "GeGLU", {29});

}  // namespace ortx
