#pragma once

#include <string_view>
#include <vector>

namespace ortx {

struct NodeNames {
  std::vector<std::string_view> reads;  // With those that its subgraphs capture.
  std::vector<std::string_view> writes;
};

// An order in which the nodes can run; their own if that is one. Throws ModelError for a cycle.
std::vector<size_t> running_order(const std::vector<NodeNames>& nodes);

}  // namespace ortx
