#include "cli/common/load_model.h"

#include <set>

#include "engine/graph/reference.h"
#include "registry/op.h"

namespace ortx::cli {

namespace {

void add_names(const Graph& graph, std::set<std::string_view>& names) {
  for (const Node& node : graph.nodes) {
    for (const Origin* origin = node.origins.front().get(); origin; origin = origin->caller.get())
      names.insert({origin->name, origin->op});
    for (const auto& subgraph : node.subgraphs) add_names(*subgraph, names);
  }
}

}  // namespace

Model load_model(const std::filesystem::path& path, const ImportOptions& options) {
  Model model = import_model(path, operator_table(), options);
  // A gap inside a subgraph matters only if that branch is taken.
  for (const Node& node : model.graph->nodes) require_operator(node);
  return model;
}

void check_kept_names(const Graph& graph, const Strings& names) {
  if (names.empty()) return;
  std::set<std::string_view> known;
  add_names(graph, known);
  for (const std::string& name : names)
    if (!known.contains(name)) throw ModelError("--keep-fp32: the model has no node or operator named \"{}\"", name);
}

Strings names_of(const std::vector<Port>& ports) {
  Strings names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace ortx::cli
