#include "registry/coverage/runtime.h"

namespace ortx::coverage {

std::string_view format_as(Status status) {
  constexpr std::array kNames{"host", "cuda", "cpu", "unsupported"};
  return kNames.at(static_cast<size_t>(status));
}

std::string_view format_as(Cause cause) {
  constexpr std::array kNames{"",
                              "constant",
                              "shape_arithmetic",
                              "follows_cpu",
                              "function_inlined",
                              "no_operator",
                              "no_kernel",
                              "version",
                              "type",
                              "attribute",
                              "cudnn",
                              "shape"};
  return kNames.at(static_cast<size_t>(cause));
}

Signature signature_of(const Node& node, const std::vector<Facts>& values) {
  const auto type_of = [&](ValueId id) { return id == kNoValue ? std::nullopt : std::optional(values[id].type); };
  Signature signature;
  for (size_t i = 0; i < node.own_inputs(); ++i) signature.inputs.push_back(type_of(node.inputs[i]));
  for (const ValueId id : node.outputs) signature.outputs.push_back(type_of(id));
  return signature;
}

Type bound_type(const Schema& schema, const Signature& signature, std::string_view constraint) {
  for (const auto& [formals, types] :
       {std::tie(schema.inputs, signature.inputs), std::tie(schema.outputs, signature.outputs)})
    for (size_t i = 0; i < types.size(); ++i) {
      const FormalOperand* formal = formal_operand(formals, i);
      if (types[i] && formal && (formal->type_parameter == constraint || formal->name == constraint))
        return types[i].value_or(Type{});
    }
  return {};
}

}  // namespace ortx::coverage
