#include "registry/coverage/opsets/convert.h"

#include <unordered_map>

#include "engine/onnx/schemas.h"
#include "registry/coverage/opsets/writer.h"

namespace ortx::opsets {
namespace {

void convert_graph(const Graph& graph, Conversion& conversion, Openings& openings) {
  constexpr size_t kAnyRank = 4;  // `ortx fix` works the real ranks out.
  std::unordered_map<ValueId, std::optional<Tensor>> constants;
  const auto value_of = [&](ValueId id) -> FileValue {
    if (id == kNoValue) return {};
    return {.name = std::to_string(id),
            .type = graph.type(id),
            .shape = std::vector<Dimension>(kAnyRank),
            .constant = graph.is_constant(id) ? graph.tensor(id) : constants[id]};
  };
  for (const Node& node : graph.nodes) {
    const Origin& origin = *node.origins.front();
    FileNode written{origin.name, origin.op, origin.domain, origin.version, {}, {}, origin.attributes};
    for (size_t i = 0; i < node.own_inputs(); ++i) written.inputs.push_back(value_of(node.inputs[i]));
    for (const ValueId id : node.outputs) written.outputs.push_back(value_of(id));
    if (origin.op == "Constant" && origin.attributes.size() == 1 && !node.outputs.empty())
      constants[node.outputs.front()] = constant_of(origin.attributes.front());
    const std::optional<std::vector<FileNode>> parts = convert(std::move(written), conversion);
    if (parts && conversion.opened.contains(origin.op))
      for (const FileNode& part : *parts) openings[origin.op].insert(part.op);
    for (const auto& subgraph : node.subgraphs) convert_graph(*subgraph, conversion, openings);
  }
}

}  // namespace

std::optional<std::vector<FileNode>> convert(FileNode node, Conversion& conversion) {
  // ONNX Runtime's optimiser writes operators of its own into the standard domain.
  if (!node.domain.empty() || !find_schema({}, node.op, node.opset)) return std::nullopt;
  const std::string where = fmt::format("node \"{}\" ({})", node.name, node.op);
  Writer writer(node, conversion);
  with_context([&] { return std::string_view(where); }, [&] { writer.add(std::move(node)); });
  return std::move(writer).finish();
}

bool can_open(const std::string& op) { return find_opener(op) != nullptr; }

Openings try_conversion(const Graph& graph, int opset) {
  int64_t names = 0;
  Conversion conversion{.opset = opset, .fresh_name = [&](const std::string&) { return fmt::format("+{}", ++names); }};
  Openings openings;
  convert_graph(graph, conversion, openings);
  return openings;
}

}  // namespace ortx::opsets
