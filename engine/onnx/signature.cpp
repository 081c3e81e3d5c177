#include "engine/onnx/signature.h"

#include <algorithm>

namespace ortx {
namespace {

using Presence = FormalOperand::Presence;

bool is_known(const Type& type) { return type.element != DType::undefined; }

std::string_view domain_name(std::string_view domain) { return domain.empty() ? "ai.onnx" : domain; }

std::string why_missing(const std::string& domain, std::string_view name, int opset, const Schema* schema,
                        const OpDefinition* definition) {
  if (domain == "ai.onnx.ml" && (name == "DictVectorizer" || name == "CastMap"))
    return "ortx takes no maps as inputs; export the model with a tensor for its input";
  if (domain == "com.microsoft.nchwc")
    return "ONNX Runtime saved this file for one kind of CPU, with its weights rearranged; use the original model";
  if (domain.starts_with("ai.onnx") && domain.ends_with(".training"))
    return fmt::format("ortx runs inference only, and {} is for training", domain);
  if (domain.empty() && name == "ImageDecoder") return "ortx decodes no image files; decode them before the model";
  if (schema && schema->deprecated) return fmt::format("ONNX withdrew it at opset {}", schema->version);
  if (const auto history = schema_history(domain, name); !schema && !history.empty())
    return fmt::format("it is new in opset {}, but the opset is {}", history.front().version, opset);
  if (definition) return fmt::format("ortx implements only version {}", fmt::join(definition->versions, ", "));
  if (schema) return "ortx does not implement this operator";
  return fmt::format("ortx knows no such operator in the domain {}", domain_name(domain));
}

void check_count(std::string_view what, size_t count, size_t least, size_t most) {
  if (count >= least && count <= most) return;
  const std::string wanted = least == most   ? std::to_string(least)
                             : count < least ? fmt::format("at least {}", least)
                                             : fmt::format("at most {}", most);
  throw ModelError("it has {} {}{}, but must have {}", count, what, count == 1 ? "" : "s", wanted);
}

bool binds_its_parameter(const FormalOperand& formal) {
  return formal.presence != Presence::variadic || formal.homogeneous;
}

// The first input of a known type that has this type parameter.
std::optional<size_t> first_with_parameter(const Schema& schema, const Types& inputs, std::string_view parameter) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const FormalOperand* formal = formal_operand(schema.inputs, i);
    if (formal && formal->type_parameter == parameter && binds_its_parameter(*formal) && is_known(inputs[i])) return i;
  }
  return std::nullopt;
}

void check_input(const Schema& schema, const Types& types, size_t i) {
  const FormalOperand& formal = *formal_operand(schema.inputs, i);
  if (std::ranges::find(formal.allowed, types[i]) == formal.allowed.end()) {
    constexpr size_t kLongestList = 16;
    const auto listed = std::span(formal.allowed).first(std::min(formal.allowed.size(), kLongestList));
    throw ModelError("input {} ({}) has the type {}, but must be {}{}{}", i, formal.name, types[i],
                     listed.size() > 1 ? "one of " : "", fmt::join(listed, ", "),
                     listed.size() < formal.allowed.size() ? ", ..." : "");
  }
  if (!binds_its_parameter(formal)) return;
  const size_t first = first_with_parameter(schema, types, formal.type_parameter).value_or(i);
  if (types[first] != types[i])
    throw ModelError("inputs {} and {} must have one type, but are {} and {}", first, i, types[first], types[i]);
}

Type type_from_schema(const Schema* schema, const Types& inputs, size_t output) {
  const FormalOperand* formal = schema ? formal_operand(schema->outputs, output) : nullptr;
  if (!formal || !binds_its_parameter(*formal)) return {};
  if (const auto input = first_with_parameter(*schema, inputs, formal->type_parameter)) return inputs[*input];
  return formal->allowed.size() == 1 ? formal->allowed.front() : Type{};
}

// A type rule takes an input of unknown type for an omitted one. Where that cannot mislead it, it may still tell.
Types types_despite_unknowns(const Schema* schema, const Graph& graph, const Node& node) {
  if (!node.op || !schema) return {};
  for (size_t i = 0; i < node.own_inputs(); ++i)
    if (node.inputs[i] != kNoValue && !is_known(graph.type(node.inputs[i])) &&
        formal_operand(schema->inputs, i)->presence == Presence::optional)
      return {};
  try {
    return infer_types(graph, node);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

bool has_known_types(const Graph& graph, std::span<const ValueId> ids) {
  return std::ranges::all_of(ids, [&](ValueId id) { return id == kNoValue || is_known(graph.type(id)); });
}

Resolution resolve_operator(const OperatorTable& operators, const std::string& domain, std::string_view name,
                            int opset) {
  Resolution result{.version = opset, .schema = find_schema(domain, name, opset)};
  if (const auto newest = newest_opsets().find(domain); newest != newest_opsets().end() && opset > newest->second)
    return {.version = opset,
            .gap = fmt::format("opset {} of {} is newer than ortx, which knows up to opset {}", opset,
                               domain_name(domain), newest->second)};
  const OpDefinition* definition = operators.find(domain, name);
  if (result.schema) result.version = result.schema->version;
  if (definition) {
    const auto later = std::ranges::upper_bound(definition->versions, result.version);
    if (later != definition->versions.begin() && (!result.schema || *std::prev(later) == result.version))
      return {*std::prev(later), result.schema, definition};
  }
  result.gap = why_missing(domain, name, opset, result.schema, definition);
  if (result.schema && result.schema->deprecated && !result.schema->has_function) result.schema = nullptr;
  return result;
}

size_t listed_operands(const std::vector<bool>& present, const std::vector<FormalOperand>* formals, size_t at_least) {
  size_t count = present.size();
  for (; count > at_least && !present[count - 1]; --count) {
    const FormalOperand* formal = formals ? formal_operand(*formals, count - 1) : nullptr;
    if (formal && formal->presence != Presence::optional) break;
  }
  return count;
}

void check_signature(const Schema& schema, const Graph& graph, const ValueIds& inputs, size_t output_count,
                     const std::vector<Attribute>& attributes) {
  check_count("input", inputs.size(), schema.min_inputs, schema.max_inputs);
  check_count("output", output_count, schema.min_outputs, schema.max_outputs);
  const Types types = graph.types(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const FormalOperand& formal = *formal_operand(schema.inputs, i);
    if (inputs[i] == kNoValue && formal.presence != Presence::optional)
      throw ModelError("input {} ({}) is omitted, but is required", i, formal.name);
    if (is_known(types[i])) check_input(schema, types, i);
  }
  for (const std::string& name : schema.required_attributes)
    if (std::ranges::find(attributes, name, &Attribute::name) == attributes.end())
      throw ModelError("attribute \"{}\" is missing", name);
}

Types output_types(const Schema* schema, const Graph& graph, const Node& node, size_t count) {
  const auto own_inputs = std::span(node.inputs).first(node.own_inputs());
  const Types inputs = graph.types(own_inputs);
  if (node.op && has_known_types(graph, own_inputs) &&
      std::ranges::all_of(node.subgraphs, [](const auto& inner) { return has_known_types(*inner, inner->outputs); })) {
    if (!schema && !node.op->traits().is_control && !std::ranges::all_of(inputs, &Type::is_tensor))
      throw ModelError("its inputs are {}, but must all be tensors", fmt::join(inputs, ", "));
    Types types = infer_types(graph, node);
    check_count("output", count, 0, types.size());
    types.resize(count);
    return types;
  }
  Types types = types_despite_unknowns(schema, graph, node);
  types.resize(count);
  for (size_t i = 0; i < count; ++i)
    if (const Type type = type_from_schema(schema, inputs, i); is_known(type) || !is_known(types[i])) types[i] = type;
  return types;
}

}  // namespace ortx
