#include "cli/common/load_model.h"

#include "engine/graph/reference.h"
#include "registry/op.h"
#include "session/checks.h"

namespace ortx::cli {

Model load_model(const std::filesystem::path& path, const ImportOptions& options) {
  Model model = import_model(path, operator_table(), options);
  // A gap inside a subgraph matters only if that branch is taken.
  for (const Node& node : model.graph->nodes) require_operator(node);
  return model;
}

void check_kept_names(const Graph& graph, const Strings& names) {
  with_context([] { return "--keep-fp32"; }, [&] { check_node_names(graph, names); });
}

Strings names_of(const std::vector<Port>& ports) {
  Strings names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace ortx::cli
