#include "registry/kernel_table.h"

#include <algorithm>

namespace ortx {
namespace {

std::pair<std::string_view, std::string_view> operator_of(const KernelEntry& entry) { return {entry.domain, entry.op}; }

bool touches_strings(const Graph& graph, const Node& node) {
  const auto is_string = [&](ValueId id) { return graph.type(id).element == DType::string; };
  return std::ranges::any_of(node.inputs, is_string) || std::ranges::any_of(node.outputs, is_string);
}

}  // namespace

KernelTable::KernelTable(std::vector<KernelEntry> entries) : entries_(std::move(entries)) {
  std::ranges::stable_sort(entries_, {},
                           [](const KernelEntry& e) { return std::pair(operator_of(e), e.first_version); });
}

std::span<const KernelEntry> KernelTable::find(std::string_view domain, std::string_view op) const {
  return std::ranges::equal_range(entries_, std::pair(domain, op), {}, operator_of);
}

DType leading_type(const Graph& graph, const Node& node) {
  const bool has_input = !node.inputs.empty() && node.inputs[0] != kNoValue;
  return graph.type(has_input ? node.inputs[0] : node.outputs.at(0)).element;
}

Verdict KernelTable::covers(const Graph& graph, const Node& node) const {
  const Origin& origin = *node.origins.front();
  if (!node.op) return no("{}", origin.gap);
  const auto refuse = [&](std::string_view why) { return no("{}-{}: {}", origin.op, origin.version, why); };
  if (!node.op->traits().is_control && touches_strings(graph, node)) return refuse("strings stay on the CPU");

  const std::span<const KernelEntry> entries = find(origin.domain, origin.op);
  if (entries.empty()) return refuse("no CUDA kernel");
  const DType type = leading_type(graph, node);
  Verdict verdict = refuse(
      fmt::format("kernels cover versions {} to {}", entries.front().first_version, entries.back().last_version));
  for (const KernelEntry& entry : entries) {
    if (origin.version < entry.first_version || origin.version > entry.last_version) continue;
    if (type != DType::undefined && !entry.types.contains(type)) {
      verdict = refuse(fmt::format("no kernel takes {}", type));
      continue;
    }
    const Verdict answer = entry.covers ? entry.covers(*node.op, graph.types(node.inputs)) : yes();
    if (answer) return answer;
    verdict = refuse(answer.reason);
  }
  return verdict;
}

}  // namespace ortx
