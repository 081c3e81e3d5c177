#include <algorithm>
#include <unordered_map>

#include "registry/ops/internal/packed_matmul.h"
#include "registry/ops/onnx/gather.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

// Bounds the size of a generated kernel, and the registers that its operands take.
constexpr size_t kMostNodes = 32;
constexpr size_t kMostOperands = 12;

constexpr int kUnused = -1;
constexpr int kShared = -2;

struct Group {
  std::vector<size_t> nodes;  // From the last to the first.
  size_t operands = 0;
  std::optional<size_t> anchor;
};

bool is_anchor(const Operator& op) {
  return op.as<Conv>() || op.as<MatMul>() || op.as<PackedMatMul>() || is_quantized_product(op);
}

// A Gather of rows from a table of floats, by indices that come with each run.
bool looks_up_embeddings(const Graph& graph, const Node& node, const std::vector<Variability>& variability) {
  const auto* gather = node.op->as<Gather>();
  if (!gather) return false;
  const ValueId table = node.inputs[0];
  return gather->axis == 0 && graph.shape(table).size() == 2 && graph.tensor(table).size() > 0 &&
         DTypeSet{DType::f16, DType::bf16, DType::f32}.contains(graph.type(table).element) &&
         variability[table] == Variability::constant && variability[node.inputs[1]] == Variability::per_run;
}

// Codes are a quarter of the bytes of their values, so each element-wise reader dequantises them for itself. That is,
// unless some other reader needs the values in memory anyway.
void dequantize_at_each_use(Graph& graph) {
  std::vector<int> other_uses = count_uses(graph);
  for (const Node& node : graph.nodes)
    for (const ValueId id : node.inputs)
      if (id != kNoValue && node.op->as<Pointwise>()) --other_uses[id];

  std::unordered_map<ValueId, Node> dequantizers;
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    for (ValueId& id : node.inputs) {
      if (!node.op->as<Pointwise>() || !dequantizers.contains(id)) continue;
      nodes.push_back(dequantizers.at(id));
      id = nodes.back().outputs[0] = graph.add_tensor(Tensor(graph.tensor(id)));
    }
    if (is_function(&node, "Dequantize") && other_uses[node.outputs[0]] == 0) dequantizers[node.outputs[0]] = node;
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
  if (!dequantizers.empty()) remove_dead_nodes(graph);
}

// For each value, the latest product that reaches it through element-wise nodes alone, counted from 1.
std::vector<size_t> latest_products(const Graph& graph) {
  std::vector<size_t> latest(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (is_anchor(*node.op)) latest[node.outputs[0]] = i + 1;
    for (const ValueId id : node.inputs)
      if (id != kNoValue && node.op->as<Pointwise>())
        latest[node.outputs[0]] = std::max(latest[node.outputs[0]], latest[id]);
  }
  return latest;
}

// Going backwards, a node joins a group if that group is its only user. So only a group's last node is seen outside.
std::vector<Group> find_groups(const Graph& graph, const Pass& pass) {
  const Variabilities variabilities = find_variability(graph);
  const std::vector<Variability>& variability = variabilities.nodes;
  const std::vector<size_t> products = latest_products(graph);
  std::vector<Group> groups;
  std::vector<int> user(graph.values.size(), kUnused);
  for (const ValueId id : graph.outputs) user[id] = kShared;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    const bool pointwise = node.op->as<Pointwise>() != nullptr;
    const bool anchors = is_anchor(*node.op);
    const auto operands = static_cast<size_t>(
        std::ranges::count_if(node.inputs, [&](ValueId id) { return id != kNoValue && graph.tensor(id).size() > 1; }));
    int joined = pointwise || anchors ? user[node.outputs[0]] : kShared;
    if (joined >= 0) {
      const Group& group = groups[joined];
      const size_t last = group.nodes.front();
      std::string_view obstacle;
      if (graph.shape(node.outputs[0]) != graph.shape(graph.nodes[last].outputs[0]))
        obstacle = "the element-wise work after it broadcasts its result";
      else if (anchors && group.anchor)
        obstacle = "the element-wise work after it is another product's epilogue";
      else if (!anchors && (group.nodes.size() >= kMostNodes || group.operands + operands > kMostOperands + 1))
        obstacle = "the kernel after it has as many nodes or operands as it can take";
      if (!obstacle.empty() && variability[i] == Variability::per_run) pass.report(node.origins, obstacle);
      // Of two products that meet, the earlier one stores its codes, not its sums.
      const bool ends_epilogue =
          is_function(&node, "Quantize") && products[node.outputs[0]] != products[graph.nodes[last].outputs[0]];
      if (!obstacle.empty() || ends_epilogue || variability[i] != variability[last]) joined = kShared;
    }
    if (joined < 0) {
      joined = static_cast<int>(groups.size());
      groups.push_back({.operands = 1});
    }
    Group& group = groups[joined];
    group.nodes.push_back(i);
    if (anchors) group.anchor = i;
    if (pointwise && operands > 0) group.operands += operands - 1;
    for (const ValueId id : node.inputs)
      if (id != kNoValue) user[id] = pointwise && (user[id] == kUnused || user[id] == joined) ? joined : kShared;
  }

  // An embedding lookup anchors a group that no product wants.
  for (Group& lookup : groups) {
    const Node& node = graph.nodes[lookup.nodes[0]];
    if (!looks_up_embeddings(graph, node, variabilities.values) || user[node.outputs[0]] < 0) continue;
    Group& group = groups[user[node.outputs[0]]];
    if (group.anchor || graph.shape(node.outputs[0]) != graph.shape(graph.nodes[group.nodes[0]].outputs[0])) continue;
    group.nodes.push_back(group.anchor.emplace(lookup.nodes[0]));
    lookup.nodes.clear();
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
  return groups;
}

Node fuse(const Graph& graph, Group group) {
  std::ranges::reverse(group.nodes);
  std::ranges::stable_partition(group.nodes, [&](size_t i) { return i == group.anchor; });
  auto body = std::make_shared<Graph>();
  Node fused{.outputs = graph.nodes[group.nodes.back()].outputs, .derived = true};
  std::unordered_map<ValueId, ValueId> inside;
  for (const size_t i : group.nodes) {
    Node node = graph.nodes[i];
    for (ValueId& id : node.inputs) {
      if (id == kNoValue) continue;
      if (!inside.contains(id)) {
        fused.inputs.push_back(id);
        inside[id] = body->inputs.emplace_back(body->add_tensor(graph.tensor(id)));
      }
      id = inside[id];
    }
    const ValueId output = node.outputs[0];
    node.outputs[0] = inside[output] = body->add_tensor(graph.tensor(output));
    for (const auto& origin : node.origins)
      if (std::ranges::find(fused.origins, origin) == fused.origins.end()) fused.origins.push_back(origin);
    body->nodes.push_back(std::move(node));
  }
  body->outputs = body->nodes.back().outputs;
  fused.op = make_op(Fused{std::move(body)});
  return fused;
}

}  // namespace

void fuse_elementwise(Graph& graph, const Pass& pass) {
  dequantize_at_each_use(graph);
  const std::vector<Group> groups = find_groups(graph, pass);
  std::vector<Node> nodes;
  for (auto group = groups.rbegin(); group != groups.rend(); ++group)
    nodes.push_back(group->nodes.size() == 1 ? graph.nodes[group->nodes[0]] : fuse(graph, *group));
  graph.nodes = std::move(nodes);
}

}  // namespace ortx
