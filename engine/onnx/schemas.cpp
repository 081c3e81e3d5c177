#include "engine/onnx/schemas.h"

#include <onnx/defs/schema.h>

#include "engine/onnx/function_body.h"
#include "engine/onnx/proto_file.h"

namespace ortx {
namespace {

// Reads "optional(seq(tensor(float)))". The element is undefined for a map.
Type parse_type(std::string_view text) {
  const auto unwrap = [&](std::string_view wrapper) {
    if (!text.starts_with(wrapper)) return false;
    text = text.substr(wrapper.size(), text.size() - wrapper.size() - 1);
    return true;
  };
  const bool optional = unwrap("optional(");
  const bool sequence = unwrap("seq(");
  unwrap("tensor(");
  const auto found = std::ranges::find(all_dtypes(), text, &DTypeInfo::onnx_name);
  return {found == all_dtypes().end() ? DType::undefined : found->type, sequence, optional};
}

std::vector<FormalOperand> read_operands(const std::vector<onnx::OpSchema::FormalParameter>& parameters) {
  std::vector<FormalOperand> operands;
  for (const auto& parameter : parameters) {
    FormalOperand operand{.name = parameter.GetName(),
                          .type_parameter = parameter.GetTypeStr(),
                          .homogeneous = parameter.GetIsHomogeneous()};
    if (parameter.GetOption() == onnx::OpSchema::Optional) operand.presence = FormalOperand::Presence::optional;
    if (parameter.GetOption() == onnx::OpSchema::Variadic) operand.presence = FormalOperand::Presence::variadic;
    for (const std::string* text : parameter.GetTypes())
      if (const Type type = parse_type(*text); type.element != DType::undefined) operand.allowed.push_back(type);
    std::ranges::sort(operand.allowed, {},
                      [](Type type) { return std::tuple(type.optional, type.sequence, type.element); });
    operands.push_back(std::move(operand));
  }
  return operands;
}

Schema read_schema(const onnx::OpSchema& source) {
  Schema schema{.domain = source.domain(),
                .name = source.Name(),
                .version = source.since_version(),
                .deprecated = source.deprecated(),
                .has_function = source.HasFunction() || source.HasContextDependentFunction(),
                .inputs = read_operands(source.inputs()),
                .outputs = read_operands(source.outputs()),
                .min_inputs = static_cast<size_t>(source.min_input()),
                .max_inputs = static_cast<size_t>(source.max_input()),
                .min_outputs = static_cast<size_t>(source.min_output()),
                .max_outputs = static_cast<size_t>(source.max_output())};
  for (const auto& [name, attribute] : source.attributes()) {
    schema.attributes.push_back(name);
    if (attribute.required) schema.required_attributes.push_back(name);
  }
  std::ranges::sort(schema.attributes);
  std::ranges::sort(schema.required_attributes);
  return schema;
}

// A body names its own opset, so one written for a later opset serves too.
int body_version(const std::vector<int>& versions, int opset) {
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? *later : *std::prev(later);
}

}  // namespace

std::span<const Schema> all_schemas() {
  static const std::vector<Schema> schemas = [] {
    std::vector<Schema> result;
    for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history())
      result.push_back(read_schema(schema));
    std::ranges::sort(result, {}, [](const Schema& s) { return std::tie(s.domain, s.name, s.version); });
    return result;
  }();
  return schemas;
}

std::span<const Schema> schema_history(std::string_view domain, std::string_view name) {
  using Key = std::pair<std::string_view, std::string_view>;
  return std::ranges::equal_range(all_schemas(), Key(domain, name), {},
                                  [](const Schema& schema) { return Key(schema.domain, schema.name); });
}

const Schema* find_schema(std::string_view domain, std::string_view name, int opset) {
  const std::span<const Schema> history = schema_history(domain, name);
  const auto later = std::ranges::upper_bound(history, opset, {}, &Schema::version);
  return later == history.begin() ? nullptr : &*std::prev(later);
}

const std::map<std::string, int>& newest_opsets() {
  static const std::map<std::string, int> opsets = [] {
    std::map<std::string, int> result;
    for (const auto& [domain, range] : onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map())
      result[domain] = range.second;
    return result;
  }();
  return opsets;
}

const FormalOperand* formal_operand(const std::vector<FormalOperand>& formals, size_t index) {
  if (index < formals.size()) return &formals[index];
  return !formals.empty() && formals.back().presence == FormalOperand::Presence::variadic ? &formals.back() : nullptr;
}

bool build_function_body(const Schema& schema, int opset, const onnx::NodeProto& node, const Types& inputs,
                         onnx::FunctionProto& body) {
  const onnx::OpSchema& source = *onnx::OpSchemaRegistry::Schema(schema.name, schema.version, schema.domain);
  try {
    if (source.HasContextDependentFunction()) {
      std::vector<onnx::TypeProto> types(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i)
        if (inputs[i].element != DType::undefined) write_type(inputs[i], types[i]);
      const int version = body_version(source.context_dependent_function_opset_versions(), opset);
      if (!source.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node, types), body, version))
        return false;
    } else {
      body = *source.GetFunction(body_version(source.function_opset_versions(), opset));
    }
  } catch (const std::exception& error) {
    throw ModelError("{}", error.what());
  }
  for (const auto& [name, attribute] : source.attributes())
    if (attribute.default_value.has_type()) *body.add_attribute_proto() = attribute.default_value;
  return true;
}

}  // namespace ortx
