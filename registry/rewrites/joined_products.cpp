// Products take in the norm before them if it is folded into their weights, or if there is one token for each sequence,
// where a launch costs as much as its work. The two of a gated MLP become one, which spares the gate a trip through
// memory.
#include "registry/rewrites/joined_products.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "engine/graph/reference.h"
#include "registry/ops/internal/folded_norm.h"
#include "registry/ops/internal/packed_matmul.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

using Nodes = std::vector<const Node*>;

// A MatMul or PackedMatMul, alone or as the anchor of `node`, with its inputs as values of the graph around it.
std::optional<Node> product_in(const Node& node) {
  Node product = node;
  if (const auto* fused = node.op->as<Fused>(); fused && fused->anchor()) {
    product = *fused->anchor();
    const ValueIds& inner = fused->body->inputs;
    for (ValueId& id : product.inputs)
      if (id != kNoValue) id = node.inputs[std::ranges::find(inner, id) - inner.begin()];
  }
  return product.op->as<MatMul>() || product.op->as<PackedMatMul>() ? std::optional(product) : std::nullopt;
}

// Copies nodes into one body, and opens those that are Fused.
class Joiner {
 public:
  Joiner(const Graph& graph, const Nodes& members) : graph_(graph) {
    for (const Node* member : members) {
      ValueIds inputs;
      for (const ValueId id : member->inputs) inputs.push_back(value_for(id));
      const auto* fused = member->op->as<Fused>();
      inside_[member->outputs[0]] = fused ? open(*fused->body, inputs) : add(graph, *member, inputs);
      for (const auto& origin : member->origins)
        if (std::ranges::count(node_.origins, origin) == 0) node_.origins.push_back(origin);
    }
    node_.outputs = members.back()->outputs;
    body_.outputs = {inside_.at(node_.outputs[0])};
    for (const ValueId statistic : std::span(members[0]->outputs).subspan(1)) {
      node_.outputs.push_back(statistic);
      body_.nodes[0].outputs.push_back(body_.outputs.emplace_back(body_.add_tensor(graph.tensor(statistic))));
    }
    std::ranges::stable_partition(body_.nodes, [](const Node& node) { return !node.op->as<Pointwise>(); });
  }

  Node finish(bool has_folded_norm) {
    node_.op = make_op(JoinedProducts{std::make_shared<const Graph>(std::move(body_)), has_folded_norm});
    return std::move(node_);
  }

 private:
  ValueId value_for(ValueId outer) {
    if (outer == kNoValue) return kNoValue;
    const auto [entry, is_new] = inside_.try_emplace(outer);
    if (is_new) {
      node_.inputs.push_back(outer);
      entry->second = body_.inputs.emplace_back(body_.add_tensor(graph_.tensor(outer)));
    }
    return entry->second;
  }

  ValueId add(const Graph& source, Node node, ValueIds inputs) {
    node.inputs = std::move(inputs);
    node.outputs = {body_.add_tensor(source.tensor(node.outputs[0]))};
    return body_.nodes.emplace_back(std::move(node)).outputs[0];
  }

  ValueId open(const Graph& fused, const ValueIds& inputs) {
    std::unordered_map<ValueId, ValueId> ours{{kNoValue, kNoValue}};
    for (size_t i = 0; i < inputs.size(); ++i) ours[fused.inputs[i]] = inputs[i];
    for (const Node& node : fused.nodes) {
      ValueIds operands;
      for (const ValueId id : node.inputs) operands.push_back(ours.at(id));
      ours[node.outputs[0]] = add(fused, node, operands);
    }
    return ours.at(fused.outputs[0]);
  }

  const Graph& graph_;
  Graph body_;
  Node node_{.derived = true};
  std::unordered_map<ValueId, ValueId> inside_;
};

class Finder {
 public:
  explicit Finder(const Graph& graph)
      : graph_(graph),
        variability_(find_variability(graph).values),
        producers_(graph.values.size()),
        users_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.inputs)
        if (id != kNoValue) users_[id].push_back(&node);
      for (const ValueId id : node.outputs)
        if (id != kNoValue) producers_[id] = &node;
    }
    for (const ValueId id : graph.outputs) users_[id].push_back(nullptr);
    for (ValueId id = 0; id < std::ssize(graph.values); ++id)
      feeds_only_products_.push_back(std::ranges::all_of(users_[id], [&](const Node* user) {
        return user && multiplies(*user, id) && (is_one_token(id) || has_folded_weights(*user));
      }));
  }

  // What joins this node, and then itself.
  Nodes members(const Node& node) const {
    if (node.inputs.empty() || !multiplies(node, node.inputs[0])) return {};
    Nodes found;
    if (const Node* norm = norm_before(node)) found.push_back(norm);
    if (const Node* gate = gate_of(node)) found.push_back(gate);
    found.push_back(&node);
    return found;
  }

  bool has_folded_weights(const Node& node) const {
    const Node* source = producers_[product_in(node).value_or(node).inputs[1]];
    return source && source->op->as<FoldNorm>();
  }

 private:
  bool is_constant(ValueId id) const { return id == kNoValue || variability_[id] == Variability::constant; }

  bool is_one_token(ValueId x) const {
    const Shape& shape = graph_.shape(x);
    return shape.size() >= 2 && always_equal(shape.end()[-2], 1);
  }

  // Whether the node takes x times weights, and uses it for nothing else.
  bool multiplies(const Node& node, ValueId x) const {
    if (x == kNoValue || variability_[x] != Variability::per_run) return false;
    const std::optional<Node> product = product_in(node);
    if (!product || product->inputs[0] != x || graph_.shape(product->inputs[1]).size() != 2) return false;
    if (!is_one_token(x) && (graph_.shape(x).size() < 2 || !product->op->as<MatMul>())) return false;
    if (!std::all_of(product->inputs.begin() + 1, product->inputs.end(), [&](ValueId id) { return is_constant(id); }))
      return false;
    const auto* fused = node.op->as<Fused>();
    return !fused || std::none_of(fused->body->nodes.begin() + 1, fused->body->nodes.end(), [&](const Node& inner) {
      return std::ranges::count(inner.inputs, fused->body->inputs[0]) > 0;
    });
  }

  // One product alone can give them, and only to nodes that come after it.
  bool can_give_statistics(const Node& product, const Node& norm) const {
    const auto is_read_later = [&](ValueId id) {
      return id != kNoValue && graph_.type(id) == DType::f32 &&
             std::ranges::all_of(users_[id], [&](const Node* user) { return user && user > &product; });
    };
    return has_folded_weights(product) && users_[norm.outputs[0]].size() == 1 && norm.outputs.size() == 3 &&
           is_read_later(norm.outputs[1]) && is_read_later(norm.outputs[2]);
  }

  const Node* norm_before(const Node& product) const {
    const ValueId x = product.inputs[0];
    const Node* node = producers_[x];
    const Normalize* op = node && feeds_only_products_[x] ? node->op->as<Normalize>() : nullptr;
    const Shape& shape = graph_.shape(x);
    if (!op || normalize_axis(op->axis, rank_of(shape)) != rank_of(shape) - 1) return nullptr;
    if (node->outputs.size() > 1 && !can_give_statistics(product, *node)) return nullptr;
    const auto is_row_of_weights = [&](ValueId id) {
      return id == kNoValue ||
             (is_constant(id) && graph_.type(id).element != DType::f64 && graph_.shape(id) == Shape{shape.back()});
    };
    return std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_row_of_weights) ? node : nullptr;
  }

  // A product like the node's own, whose result only the node's epilogue reads.
  const Node* gate_of(const Node& node) const {
    const Node own = product_in(node).value_or(node);
    for (const ValueId id : node.inputs) {
      const Node* other = id != kNoValue && users_[id].size() == 1 ? producers_[id] : nullptr;
      if (!other || !multiplies(*other, node.inputs[0])) continue;
      const Node gate = product_in(*other).value_or(*other);
      if ((gate.op->as<MatMul>() ? own.op->as<MatMul>() != nullptr : gate.op->equals(*own.op)) &&
          graph_.types(gate.inputs) == graph_.types(own.inputs) &&
          graph_.shape(gate.inputs[1]) == graph_.shape(own.inputs[1]))
        return other;
    }
    return nullptr;
  }

  const Graph& graph_;
  std::vector<Variability> variability_;
  Nodes producers_;
  std::vector<Nodes> users_;
  std::vector<bool> feeds_only_products_;
};

}  // namespace

const Node* JoinedProducts::norm() const { return body->nodes[0].op->as<Normalize>() ? body->nodes.data() : nullptr; }

std::span<const Node> JoinedProducts::products() const {
  const auto end = std::ranges::find_if(body->nodes, [](const Node& node) { return node.op->as<Pointwise>(); });
  return {body->nodes.begin() + (norm() ? 1 : 0), end};
}

Shapes JoinedProducts::shapes(const Inputs& /*inputs*/) const {
  Shapes shapes;
  for (const ValueId id : body->outputs) shapes.push_back(body->shape(id));
  return shapes;
}

Tensors JoinedProducts::evaluate(const Inputs& inputs) const {
  Tensors results;
  for (const Value& value : run_reference(*body, Values(inputs.all().begin(), inputs.all().end())))
    results.push_back(value.tensor());
  return results;
}

bool keeps_rows(const Graph& graph, const Node& node) {
  if (!node.op->as<Reshape>() || node.outputs[0] == kNoValue) return false;
  const Shape& before = graph.shape(node.inputs[0]);
  const Shape& after = graph.shape(node.outputs[0]);
  return !before.empty() && after.size() >= 2 && always_equal(before.back(), after.back());
}

void join_products(Graph& graph, const Pass& pass) {
  const Finder finder(graph);
  std::vector<Node> nodes;
  std::set<ValueId> replaced;  // The results of norms whose other outputs a product now gives.
  for (const Node& node : graph.nodes) {
    nodes.push_back(node);
    for (Nodes members = finder.members(node); members.size() > 1; members.erase(members.begin())) {
      const auto is_folded = [&](const Node* product) { return finder.has_folded_weights(*product); };
      const bool has_folded_norm =
          members[0]->op->as<Normalize>() && std::all_of(members.begin() + 1, members.end(), is_folded);
      Node joined = Joiner(graph, members).finish(has_folded_norm);
      if (pass.ask_kernels(joined) != Claim::certain) continue;
      if (joined.outputs.size() > 1) replaced.insert(members[0]->outputs[0]);
      nodes.back() = std::move(joined);
      break;
    }
  }
  std::erase_if(nodes, [&](const Node& node) { return !node.outputs.empty() && replaced.contains(node.outputs[0]); });
  graph.nodes = std::move(nodes);
  remove_dead_nodes(graph);
}

}  // namespace ortx
