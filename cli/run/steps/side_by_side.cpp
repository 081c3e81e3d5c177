#include "cli/run/steps/side_by_side.h"

#include "engine/graph/reference.h"
#include "engine/support/parallel.h"
#include "registry/ops/onnx/matmul.h"

namespace ortx::cli {
namespace {

using Lanes = std::vector<Values>;  // One for each run.

constexpr int64_t kElementsWorthThreads = 1 << 15;

bool is_same(const Value& a, const Value& b) {
  if (!a.is_tensor() || !b.is_tensor()) return a.is_none() && b.is_none();
  return a.tensor().bytes() == b.tensor().bytes() && a.tensor().shape() == b.tensor().shape();
}

bool share_operands(const Lanes& lanes, size_t first) {
  return std::ranges::all_of(lanes, [&](const Values& operands) {
    return std::ranges::equal(std::span(operands).subspan(first), std::span(lanes.front()).subspan(first), is_same);
  });
}

// Whether each row of the result follows from that row of the first operand, and from no other.
bool is_row_wise(const Node& node, const Lanes& lanes) {
  const Values& operands = lanes.front();
  const auto* gemm = node.op->as<Gemm>();
  if (node.op->as<MatMul>() ? operands[1].tensor().rank() != 2
      : gemm ? gemm->transpose_a || (operands.size() > 2 && operands[2].is_tensor() && operands[2].tensor().rank() > 1)
             : node.op->name() != "MatMulNBits")
    return false;
  return std::ranges::all_of(lanes, [&](const Values& lane) {
    const Shape& shape = lane[0].tensor().shape();
    return !shape.empty() && shape.back() == operands[0].tensor().shape().back();
  });
}

Lanes run_stacked(const Graph& graph, const Node& node, const Lanes& lanes) {
  Ints starts{0};
  for (const Values& lane : lanes)
    starts.push_back(starts.back() + element_count(lane[0].tensor().shape(), 0, lane[0].tensor().rank() - 1));
  Values operands = lanes.front();
  const int64_t depth = operands[0].tensor().shape().back();
  Tensor rows(operands[0].tensor().type(), {starts.back(), depth});
  for (size_t i = 0; i < lanes.size(); ++i)
    copy_elements(lanes[i][0].tensor(), 0, rows, starts[i] * depth, lanes[i][0].tensor().size());
  operands[0] = rows;

  const Tensor product = run_reference(graph, node, operands).front().tensor();
  const int64_t width = product.shape().back();
  Lanes results;
  for (size_t i = 0; i < lanes.size(); ++i) {
    Shape shape = lanes[i][0].tensor().shape();
    shape.back() = width;
    Tensor part(product.type(), shape);
    copy_elements(product, starts[i] * width, part, 0, part.size());
    results.push_back({part});
  }
  return results;
}

// The runs that take one branch go through it together. Empty if the node is no If.
Lanes run_branches(const Node& node, const Lanes& lanes, std::set<const Graph*>& entered) {
  std::map<size_t, std::vector<size_t>> takers;
  for (size_t i = 0; i < lanes.size(); ++i) {
    Tensors own;
    for (const Value& value : std::span(lanes[i]).first(node.own_inputs()))
      own.push_back(value.is_tensor() ? value.tensor() : Tensor{});
    const std::optional<size_t> chosen = node.op->chosen_subgraph(own);
    if (!chosen) return {};
    takers[*chosen].push_back(i);
  }

  Lanes results(lanes.size());
  for (const auto& [branch, runs] : takers) {
    const Graph& subgraph = *node.subgraphs.at(branch);
    entered.insert(&subgraph);
    Lanes captures;
    for (const size_t i : runs)
      captures.emplace_back(lanes[i].end() - static_cast<ptrdiff_t>(node.captures), lanes[i].end());
    Lanes outputs = run_side_by_side(subgraph, captures, entered);
    for (size_t k = 0; k < runs.size(); ++k) results[runs[k]] = std::move(outputs[k]);
  }
  return results;
}

Lanes run_node(const Graph& graph, const Node& node, const Lanes& lanes, std::set<const Graph*>& entered) {
  require_operator(node);
  std::mutex mutex;
  const NodeObserver note_graph = [&](const Graph& owner, const Node&, const Values&, const Values&) {
    if (&owner == &graph) return;
    const std::scoped_lock lock(mutex);
    entered.insert(&owner);
  };
  if (share_operands(lanes, 0)) return {lanes.size(), run_reference(graph, node, lanes.front(), note_graph)};
  if (share_operands(lanes, 1) && is_row_wise(node, lanes)) return run_stacked(graph, node, lanes);
  if (!node.subgraphs.empty())
    if (Lanes results = run_branches(node, lanes, entered); !results.empty()) return results;

  int64_t elements = 0;
  for (const Values& lane : lanes)
    for (const Value& operand : lane) elements += operand.is_tensor() ? int64_t{operand.tensor().size()} : 0;
  Lanes results(lanes.size());
  parallel_for(std::ssize(lanes), elements < kElementsWorthThreads ? std::ssize(lanes) : 1,
               [&](int64_t first, int64_t end) {
                 for (int64_t i = first; i < end; ++i) results[i] = run_reference(graph, node, lanes[i], note_graph);
               });
  return results;
}

}  // namespace

std::vector<Values> run_side_by_side(const Graph& graph, const std::vector<Values>& inputs,
                                     std::set<const Graph*>& entered) {
  Lanes values(inputs.size(), Values(graph.values.size()));
  const auto store = [&](const ValueIds& ids, const Lanes& lanes) {
    for (size_t lane = 0; lane < lanes.size(); ++lane)
      for (size_t i = 0; i < ids.size(); ++i)
        if (ids[i] != kNoValue) values[lane][ids[i]] = lanes[lane].at(i);
  };
  const auto fetch = [&](const ValueIds& ids) {
    Lanes lanes(values.size());
    for (size_t lane = 0; lane < lanes.size(); ++lane)
      for (const ValueId id : ids)
        lanes[lane].push_back(id == kNoValue ? Value{} : graph.is_constant(id) ? graph.tensor(id) : values[lane][id]);
    return lanes;
  };

  store(graph.inputs, inputs);
  const std::vector<ValueIds> finished = last_uses(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    store(node.outputs, run_node(graph, node, fetch(node.inputs), entered));
    for (Values& lane : values)
      for (const ValueId id : finished[i]) lane[id] = {};
  }
  return fetch(graph.outputs);
}

}  // namespace ortx::cli
