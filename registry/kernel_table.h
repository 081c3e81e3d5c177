// Who implements each operator. Running, the coverage report and the operator table all ask here.
#pragma once

#include <functional>

#include "engine/graph/graph.h"

namespace ortx {

struct KernelEntry {
  std::string domain;
  std::string op;
  int first_version = 0;  // A closed range of since_versions.
  int last_version = 0;
  DTypeSet types;  // Of the first input, or of the first output if there is no input.
  // What the types and attributes of a node add to the above. May be empty.
  std::function<Verdict(const Operator& op, const Types& inputs)> covers;

  bool serves(int version) const { return version >= first_version && version <= last_version; }
};

// Why no kernel takes a node.
struct KernelGap {
  enum class Kind : uint8_t { no_kernel, version, type, attribute };
  Kind kind;
  std::string why;
};

class KernelTable {
 public:
  explicit KernelTable(std::vector<KernelEntry> entries);

  const std::vector<KernelEntry>& entries() const { return entries_; }
  std::span<const KernelEntry> find(std::string_view domain, std::string_view op) const;

  // Whether a node of the model can run on the GPU. It never depends on shapes.
  Verdict covers(const Graph& graph, const Node& node) const;
  std::optional<KernelGap> find_gap(const Graph& graph, const Node& node) const;  // The node must have an operator.

 private:
  std::vector<KernelEntry> entries_;  // Sorted by domain, operator and version.
};

// The element type that a KernelEntry's `types` speaks of.
DType leading_type(const Graph& graph, const Node& node);

// "kernels cover versions 1 to 10 and 13 to 21", from closed ranges in the order of their starts.
std::string describe_versions(const std::vector<std::pair<int, int>>& ranges);

}  // namespace ortx
