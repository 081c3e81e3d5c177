#include "cli/run/judge/unchecked.h"

#include <algorithm>
#include <array>

#include "cli/report/run_header.h"

namespace ortx::cli {
namespace {

struct Search {
  const std::set<const Graph*>& ran;
  const Origins& random;
  std::vector<Unchecked> branches;
  Origins unused;

  void visit(const Graph& graph) {
    Graph live = graph;
    remove_dead_nodes(live);
    std::set<const Origin*> used;
    for (const Node& node : live.nodes) used.insert(node.origins.front().get());
    for (const Node& node : graph.nodes)
      if (!node.inputs.empty() && !used.contains(node.origins.front().get())) unused.push_back(node.origins.front());

    for (const Node& node : live.nodes) {
      if (node.subgraphs.empty() || std::ranges::count(random, node.origins.front()) > 0) continue;
      for (size_t i = 0; i < node.subgraphs.size(); ++i) {
        if (ran.contains(node.subgraphs[i].get()))
          visit(*node.subgraphs[i]);
        else if (!node.subgraphs[i]->nodes.empty())
          branches.push_back(
              {.cause = Unchecked::Cause::not_run, .nodes = node.origins, .branch = node.op->subgraph_names()[i]});
      }
    }
  }
};

}  // namespace

std::vector<Unchecked> find_unchecked(const Graph& graph, const std::set<const Graph*>& ran, const Origins& random) {
  Search search{.ran = ran, .random = random};
  search.visit(graph);
  std::vector<Unchecked> found;
  if (!random.empty()) found.push_back({.cause = Unchecked::Cause::random, .nodes = random});
  if (!search.unused.empty()) found.push_back({.cause = Unchecked::Cause::unused, .nodes = search.unused});
  found.insert(found.end(), search.branches.begin(), search.branches.end());
  return found;
}

std::string_view name_of(Unchecked::Cause cause) {
  return std::array{"random", "not_run", "unused"}.at(static_cast<size_t>(cause));
}

std::string describe(const Unchecked& unchecked) {
  const std::string nodes = describe_nodes(unchecked.nodes);
  switch (unchecked.cause) {
    case Unchecked::Cause::random: return fmt::format("{}: random, so the reference took the device's results", nodes);
    case Unchecked::Cause::unused: return fmt::format("{}: unused by any output", nodes);
    default: return fmt::format("the {} of {}: these inputs never run it", unchecked.branch, nodes);
  }
}

}  // namespace ortx::cli
