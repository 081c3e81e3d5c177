// The parts of a model that a run says nothing about.
#pragma once

#include <set>

#include "engine/graph/graph.h"

namespace ortx::cli {

struct Unchecked {
  enum class Cause : uint8_t { random, not_run, unused };
  Cause cause;
  Origins nodes;
  std::string branch;  // For a subgraph that did not run: its attribute's name, in the one node.
};

// `ran` has the subgraphs that the reference entered, and `random` the nodes that drew.
std::vector<Unchecked> find_unchecked(const Graph& graph, const std::set<const Graph*>& ran, const Origins& random);

std::string_view name_of(Unchecked::Cause cause);
using ortx::describe;
std::string describe(const Unchecked& unchecked);

}  // namespace ortx::cli
