#include "registry/coverage/cost.h"

#include <algorithm>
#include <numeric>

namespace ortx::coverage {
namespace {

enum class Home : uint8_t { cpu, gpu, island, both };

class Islands {
 public:
  explicit Islands(size_t nodes) : parents_(nodes) { std::iota(parents_.begin(), parents_.end(), 0); }

  // False if they were joined already.
  bool join(size_t a, size_t b) {
    a = root(a);
    b = root(b);
    parents_[a] = b;
    return a != b;
  }

 private:
  size_t root(size_t node) {
    while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
    return node;
  }
  std::vector<size_t> parents_;
};

bool is_on_island(const Decision& decision) {
  return decision.status == Status::cpu || decision.cause == Cause::follows_cpu;
}

Copies one_copy(const ValueInfo& value) {
  if (!value.known || value.type.element == DType::string) return {.count = 1, .unsized = 1};
  return {.count = 1, .bytes = static_cast<double>(value.known->size()) * bits_of(value.type.element) / CHAR_BIT};
}

}  // namespace

Cost cost_of(const Graph& graph, const std::vector<Decision>& decisions, const Graph& shaped, bool is_subgraph) {
  Cost cost{.copies = std::vector<Copies>(graph.nodes.size())};
  std::vector<Home> homes(graph.values.size(), Home::cpu);
  std::vector<std::optional<size_t>> makers(graph.values.size());  // Only of values made on an island.
  Islands islands(graph.nodes.size());
  const auto need = [&](ValueId id, Home away, size_t payer) {
    if (homes[id] != away || graph.type(id).element == DType::string) return;  // Strings never leave the CPU.
    cost.copies[payer] += one_copy(shaped.values[id]);
    homes[id] = Home::both;
  };
  const auto upload = [&](ValueId id) {
    if (const std::optional<size_t> maker = makers[id]) need(id, Home::island, *maker);
  };

  if (is_subgraph)
    for (const ValueId id : graph.inputs) homes[id] = Home::gpu;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const Decision& decision = decisions[n];
    const bool on_island = is_on_island(decision);
    const bool on_gpu = !on_island && decision.status != Status::host;
    cost.islands += on_island ? 1 : 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kNoValue) continue;
      if (on_gpu && std::ranges::count(decision.inputs_on_cpu, i) == 0) upload(id);
      if (!on_island) continue;
      need(id, Home::gpu, n);
      if (const std::optional<size_t> maker = makers[id]; maker && islands.join(n, *maker)) --cost.islands;
    }
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      homes[id] = on_island ? Home::island : on_gpu && !decision.outputs_on_cpu ? Home::gpu : Home::cpu;
      if (on_island) makers[id] = n;
    }
  }
  if (is_subgraph) std::ranges::for_each(graph.outputs, upload);
  return cost;
}

}  // namespace ortx::coverage
