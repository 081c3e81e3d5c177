// Writes a node as the nodes that mean the same at another opset.
#pragma once

#include <set>

#include "engine/onnx/document.h"

namespace ortx::opsets {

// Before it, axes could not be negative, and a dozen operators took other operands. Any opset can be left upwards.
inline constexpr int kLowestTarget = 11;

struct Conversion {
  int opset = 0;
  std::set<std::string> opens;  // Operators to write as simpler ones, even though the opset has them.
  std::function<std::string(const std::string& wanted)> fresh_name;
  std::set<std::string> opened;  // Filled in: all that were so written.
};

// Nothing if the node can stay as it is. Throws UnsupportedError if the opset has no way to say what it does.
std::optional<std::vector<FileNode>> convert(FileNode node, Conversion& conversion);

bool can_open(const std::string& op);

// Tries `convert` on every node of a graph that was imported with no standard function expanded, and throws as that
// does. It gives each operator that would be opened, with the operators that take its place.
using Openings = std::map<std::string, std::set<std::string>>;
Openings try_conversion(const Graph& graph, int opset);

}  // namespace ortx::opsets
