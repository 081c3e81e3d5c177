// Rounding may reorder scores that are almost equal, and so change the index that ArgMax, ArgMin or TopK gives.
#pragma once

#include "engine/check/tolerance.h"

namespace ortx::cli {

// As ONNX names it.
std::string_view operator_name(const Node& node);

// An ArgMax, ArgMin or TopK whose indices are wanted.
struct RankingNode {
  size_t indices;  // Which of its outputs they are.
  int64_t axis;
};
std::optional<RankingNode> as_ranking(const Node& node);

// The scores that an output's indices point into.
struct Ranking {
  ValueId scores;
  int64_t axis;
};

// Empty unless the output holds the indices of such a node, perhaps cast or reshaped.
std::vector<std::optional<Ranking>> find_rankings(const Graph& graph);

struct Ties {
  int64_t differing = 0;
  int64_t near = 0;  // Those whose two scores are close enough for rounding to swap them.
  double largest_gap = 0;
};

// `actual` and `expected` have one shape, and `scores` are the reference's.
Ties count_ties(const Tensor& actual, const Tensor& expected, const Tensor& scores, int64_t axis,
                const Tolerance& tolerance);

using ortx::describe;
std::string describe(const Ties& ties);

}  // namespace ortx::cli
