#include "engine/onnx/function_body.h"

#include <absl/strings/escaping.h>
#include <onnx/defs/schema.h>

#include "engine/onnx/proto_file.h"

namespace ortx {
namespace {

// A body names its own opset, so one written for a later opset serves too.
size_t body_for(const std::vector<int>& opsets, int opset) {
  return std::max<ptrdiff_t>(std::ranges::upper_bound(opsets, opset) - opsets.begin() - 1, 0);
}

void read_fixed_body(const Schema& schema, int opset, onnx::FunctionProto& body) {
  std::vector<int> opsets;
  for (const auto& entry : schema.bodies) opsets.push_back(entry.first);
  std::string bytes;
  ensure(absl::Base64Unescape(schema.bodies[body_for(opsets, opset)].second, &bytes) && body.ParseFromString(bytes),
         "a function body is corrupt");
}

// A body that depends on its node is a program, not data, so only those that libonnx has can be made.
bool build_body_for_node(const Schema& schema, int opset, const onnx::NodeProto& node, const Types& inputs,
                         onnx::FunctionProto& body) {
  const onnx::OpSchema* source = onnx::OpSchemaRegistry::Schema(schema.name, schema.version, schema.domain);
  if (!source || source->since_version() != schema.version || !source->HasContextDependentFunction()) return false;

  std::vector<onnx::TypeProto> types(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i].element != DType::undefined) write_type(inputs[i], types[i]);
  const std::vector<int> opsets = source->context_dependent_function_opset_versions();
  try {
    const onnx::FunctionBodyBuildContextImpl context(node, types);
    if (!source->BuildContextDependentFunction(context, body, opsets[body_for(opsets, opset)])) return false;
  } catch (const std::exception& error) {
    throw ModelError("{}", error.what());
  }
  for (const auto& [name, attribute] : source->attributes())
    if (attribute.default_value.has_type()) *body.add_attribute_proto() = attribute.default_value;
  return true;
}

}  // namespace

bool build_function_body(const Schema& schema, int opset, const onnx::NodeProto& node, const Types& inputs,
                         onnx::FunctionProto& body) {
  if (schema.bodies.empty()) return build_body_for_node(schema, opset, node, inputs, body);
  read_fixed_body(schema, opset, body);
  return true;
}

}  // namespace ortx
