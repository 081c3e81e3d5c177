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

std::string describe_versions(const std::vector<std::pair<int, int>>& ranges) {
  std::vector<std::pair<int, int>> joined;
  for (const auto& [first, last] : ranges) {
    if (joined.empty() || first - 1 > joined.back().second) joined.emplace_back(first, last);
    joined.back().second = std::max(joined.back().second, last);
  }
  Strings parts;
  for (const auto& [first, last] : joined)
    parts.push_back(first == last ? std::to_string(first) : fmt::format("{} to {}", first, last));
  const bool single = joined.size() == 1 && joined[0].first == joined[0].second;
  return fmt::format("kernels cover version{} {}", single ? "" : "s", fmt::join(parts, " and "));
}

Verdict KernelTable::covers(const Graph& graph, const Node& node) const {
  const Origin& origin = *node.origins.front();
  if (!node.op) return no("{}", origin.gap);
  const std::optional<KernelGap> gap = find_gap(graph, node);
  return gap ? no("{}-{}: {}", origin.op, origin.version, gap->why) : yes();
}

std::optional<KernelGap> KernelTable::find_gap(const Graph& graph, const Node& node) const {
  using Kind = KernelGap::Kind;
  const Origin& origin = *node.origins.front();
  if (!node.op->traits().is_control && touches_strings(graph, node)) return {{Kind::type, "strings stay on the CPU"}};
  const std::span<const KernelEntry> entries = find(origin.domain, origin.op);
  if (entries.empty()) return {{Kind::no_kernel, "no CUDA kernel"}};

  const DType type = leading_type(graph, node);
  const Types inputs = graph.types(node.inputs);
  std::optional<KernelGap> gap;
  for (const KernelEntry& entry : entries) {
    if (!entry.serves(origin.version)) continue;
    if (type != DType::undefined && !entry.types.contains(type)) {
      if (!gap) gap = {Kind::type, fmt::format("no CUDA kernel takes {}", type)};
      continue;
    }
    // After an unknown operator there are no types to ask about.
    const Verdict answer = entry.covers && type != DType::undefined ? entry.covers(*node.op, inputs) : yes();
    if (answer) return std::nullopt;
    gap = {Kind::attribute, answer.reason};
  }
  if (gap) return gap;
  std::vector<std::pair<int, int>> ranges;
  for (const KernelEntry& entry : entries) ranges.emplace_back(entry.first_version, entry.last_version);
  return {{Kind::version, describe_versions(ranges)}};
}

}  // namespace ortx
