#include "cli/explain/dump.h"

#include "engine/sizes/trace.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/quantized/with_quantizer.h"

namespace ortx::cli {
namespace {

constexpr int64_t kMostShownElements = 8;

std::string sizes_of(const Shape& shape) {
  Strings sizes;
  for (const Size size : shape) sizes.push_back(Trace::current().describe(size));
  return fmt::to_string(fmt::join(sizes, ", "));
}

std::string type_of(const Tensor& tensor) { return fmt::format("{}[{}]", tensor.type(), sizes_of(tensor.shape())); }

std::string operand(const Graph& graph, ValueId id) {
  if (id == kNoValue) return "_";
  if (!graph.has_values(id)) return fmt::format("%{}", id);
  const Tensor& tensor = graph.tensor(id);
  if (tensor.size() > kMostShownElements || !kRealTypes.contains(tensor.type())) return type_of(tensor);
  if (!tensor.is_traced()) return fmt::format("{{{:g}}}", fmt::join(tensor.to<double>(), ", "));
  return is_float(tensor.type()) ? type_of(tensor) + " from sizes" : fmt::format("{{{}}}", sizes_of(tensor.sizes()));
}

std::string operands(const Graph& graph, std::span<const ValueId> ids) {
  Strings texts;
  for (const ValueId id : ids) texts.push_back(operand(graph, id));
  return fmt::to_string(fmt::join(texts, ", "));
}

std::string name_of(const Node& node) {
  if (const auto* both = node.op->as<WithQuantizer>())
    return name_of({.op = both->inner}) + (both->dynamic ? "+DynamicQuantize" : "+Quantize");
  const Graph* fused = fused_body(*node.op);
  if (!fused) return std::string(node.op->name());
  Strings parts;
  for (const Node& inner : fused->nodes) parts.emplace_back(inner.op->name());
  return fmt::to_string(fmt::join(parts, "+"));
}

}  // namespace

Strings dump_graph(const Graph& segment) {
  Strings lines;
  for (const ValueId id : segment.inputs)
    lines.push_back(fmt::format("%{} = input: {}", id, type_of(segment.tensor(id))));
  for (const Node& node : segment.nodes) {
    Strings types;
    for (const ValueId id : node.outputs)
      if (id != kNoValue) types.push_back(type_of(segment.tensor(id)));
    lines.push_back(fmt::format("{} = {}({}): {}", operands(segment, node.outputs), name_of(node),
                                operands(segment, std::span(node.inputs).first(node.own_inputs())),
                                fmt::join(types, ", ")));
  }
  lines.push_back("return " + operands(segment, segment.outputs));
  return lines;
}

}  // namespace ortx::cli
