#include "engine/onnx/node_order.h"

#include <unordered_map>

#include "engine/support/error.h"

namespace ortx {

std::vector<size_t> running_order(const std::vector<NodeNames>& nodes) {
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t i = 0; i < nodes.size(); ++i)
    for (const std::string_view name : nodes[i].writes)
      if (!name.empty() && !writers.emplace(name, i).second)
        throw ModelError("the value \"{}\" is defined more than once", name);

  // Depth first, on a stack of our own: a chain may be as long as the model.
  enum class State : uint8_t { unseen, waiting, placed };
  struct Visit {
    size_t node;
    size_t next_read = 0;
  };
  std::vector<State> states(nodes.size());
  std::vector<size_t> order;
  std::vector<Visit> stack;
  const auto visit = [&](size_t node) {
    if (states[node] != State::unseen) return;
    states[node] = State::waiting;
    stack.push_back({node});
  };
  for (size_t first = 0; first < nodes.size(); ++first)
    for (visit(first); !stack.empty();) {
      Visit& top = stack.back();
      if (top.next_read == nodes[top.node].reads.size()) {
        states[top.node] = State::placed;
        order.push_back(top.node);
        stack.pop_back();
      } else if (const auto writer = writers.find(nodes[top.node].reads[top.next_read++]); writer != writers.end()) {
        if (states[writer->second] == State::waiting)
          throw ModelError("the graph has a cycle: the value \"{}\" depends on itself", writer->first);
        visit(writer->second);
      }
    }
  return order;
}

}  // namespace ortx
