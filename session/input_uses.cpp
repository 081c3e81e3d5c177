#include "session/input_uses.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "engine/graph/reference.h"
#include "engine/support/parse.h"

namespace ortx {
namespace {

// The first uses tell all there is to tell, and the bound keeps the search linear in the size of the model.
constexpr size_t kMostSteps = 256;

bool keeps_axes(const Use& use) { return use.position == 0 && is_one_of(use.op(), {"Cast", "CastLike", "Identity"}); }

bool passes_values(const Use& use) {
  if (use.op() == "Concat" || (use.op() == "Where" && use.position > 0)) return true;
  return use.position == 0 && is_one_of(use.op(), {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand",
                                                   "Tile", "Slice", "Split", "Gather", "Pad"});
}

using Weights = std::vector<std::optional<Tensor>>;

// The node's first result, if it reads only weights. Nothing is computed, so most results have only a shape.
std::optional<Tensor> derived_weight(const Graph& graph, const Node& node, const Weights& weights) {
  if (is_one_of(node.origins.front()->op, {"Cast", "Identity", "DequantizeLinear"}))
    return node.inputs.front() == kNoValue ? std::nullopt : weights[node.inputs.front()];
  const Traits& traits = node.op->traits();
  if (!traits.has_shapes || traits.is_control || traits.random) return std::nullopt;

  Tensors inputs;
  for (const ValueId id : node.inputs) {
    if (id != kNoValue && !weights[id]) return std::nullopt;
    const bool reads_values = std::ranges::count(traits.shape_inputs, inputs.size()) > 0;
    if (id != kNoValue && reads_values && !weights[id]->on_host()) return std::nullopt;
    inputs.push_back(id == kNoValue ? Tensor{} : *weights[id]);
  }
  try {
    if (inputs.empty()) return run_reference(*node.op, {}, graph.types(node.outputs)).front();
    return Tensor::placeholder(graph.type(node.outputs.front()).element, node.op->shapes(inputs).front());
  } catch (const Error&) {
    return std::nullopt;  // The run will report it, with its place.
  }
}

// A graph's edges from both ends.
struct Edges {
  std::vector<std::vector<std::pair<const Node*, size_t>>> readers;
  Weights weights;
  std::vector<std::optional<int64_t>> widths;  // The size of the last axis, where a weight or a declaration fixes it.

  // `captured` are the graph's last inputs.
  Edges(const Graph& graph, const Weights& captured) : readers(graph.values.size()), widths(graph.values.size()) {
    for (const ValueInfo& value : graph.values) weights.push_back(value.is_constant() ? value.known : std::nullopt);
    const auto inner = std::span(graph.inputs).last(captured.size());
    for (size_t i = 0; i < captured.size(); ++i)
      if (captured[i] && inner[i] != kNoValue) weights[inner[i]] = captured[i];

    for (const Node& node : graph.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i)
        if (node.inputs[i] != kNoValue) readers[node.inputs[i]].emplace_back(&node, i);
      if (node.op && !node.outputs.empty() && node.outputs.front() != kNoValue)
        weights[node.outputs.front()] = derived_weight(graph, node, weights);
    }
  }

  // Call it once the widths of the graph's inputs are set.
  void spread_widths(const Graph& graph) {
    for (const Node& node : graph.nodes)
      if (node.op && !node.inputs.empty() && !node.outputs.empty() && node.outputs.front() != kNoValue)
        widths[node.outputs.front()] = width_of_result(node);
  }

  std::optional<int64_t> width(const Node& node, size_t input) const {
    const ValueId id = input < node.inputs.size() ? node.inputs[input] : kNoValue;
    if (id == kNoValue) return std::nullopt;
    if (weights[id] && weights[id]->rank() > 0) return weights[id]->shape().back();
    return widths[id];
  }

 private:
  std::optional<int64_t> width_of_result(const Node& node) const {
    const std::string& op = node.origins.front()->op;
    if (op == "MatMulNBits") return integer_attribute(node, "N", 0);
    if (is_one_of(op, {"MatMul", "MatMulInteger", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"}))
      return width(node, 1);
    if (is_one_of(op, {"Add", "Mul"})) {
      const std::optional<int64_t> widest = std::max(width(node, 0), width(node, 1));
      return widest > 1 ? widest : std::nullopt;
    }
    if (op == "Reshape" && node.inputs.size() > 1 && node.inputs[1] != kNoValue)
      if (const auto& shape = weights[node.inputs[1]]; shape && shape->on_host() && shape->size() > 0)
        if (const auto last = shape->at<int64_t>(shape->size() - 1); last > 0) return last;
    if (is_one_of(op, {"Cast", "Identity", "Clip", "RotaryEmbedding"}) || op.ends_with("Normalization"))
      return width(node, 0);
    return std::nullopt;
  }
};

// The size of a head, if this input of the node is its KV cache.
std::optional<int64_t> head_size(const Node& node, size_t position, const Edges& edges) {
  const std::string& op = node.origins.front()->op;
  const bool is_onnx = op == "Attention" && node.origins.front()->domain.empty();
  const size_t past_key = op == "GroupQueryAttention" ? 3 : op == "MultiHeadAttention" ? 6 : is_onnx ? 4 : 0;
  if (past_key == 0 || (position != past_key && position != past_key + 1)) return std::nullopt;

  // With no count of heads, the operands come already split into them.
  const int64_t heads = integer_attribute(node, is_onnx ? "q_num_heads" : "num_heads", 1);
  const int64_t kv_heads = integer_attribute(node, "kv_num_heads", heads);
  const auto share = [&](size_t input, int64_t count) -> std::optional<int64_t> {
    const std::optional<int64_t> width = edges.width(node, input);
    return width > 0 && count > 0 && *width % count == 0 ? std::optional(*width / count) : std::nullopt;
  };
  if (node.inputs[1] == kNoValue) return share(0, checked_add(heads, checked_multiply(2, kv_heads)));
  const std::optional<int64_t> own = share(1 + position - past_key, kv_heads);
  return own ? own : share(0, heads);
}

class Tracer {
 public:
  explicit Tracer(const Model& model) {
    const Graph& graph = *model.graph;
    Edges& edges = edges_.try_emplace(&graph, graph, Weights{}).first->second;
    for (size_t i = 0; i < model.inputs.size(); ++i)
      if (const auto& axes = model.inputs[i].shape; axes && !axes->empty() && graph.inputs[i] != kNoValue)
        edges.widths[graph.inputs[i]] = axes->back().size;
    edges.spread_widths(graph);
  }

  Uses trace(const Graph& graph, ValueId input) {
    uses_.clear();
    seen_.clear();
    follow(graph, input, true);
    return uses_;
  }

 private:
  Edges& edges_of(const Graph& graph) { return edges_.at(&graph); }

  void follow(const Graph& graph, ValueId id, bool same_axes) {
    if (id == kNoValue || !seen_.emplace(&graph, id).second) return;
    for (const auto& [node, position] : edges_of(graph).readers[id]) {
      if (seen_.size() + uses_.size() > kMostSteps) return;
      if (position >= node->own_inputs()) {
        enter_subgraphs(graph, *node, position, same_axes);
        continue;
      }
      const Use use{node, position, same_axes, weights_of(graph, *node), head_size(*node, position, edges_of(graph))};
      uses_.push_back(use);
      if (keeps_axes(use) || passes_values(use))
        for (const ValueId output : node->outputs) follow(graph, output, same_axes && keeps_axes(use));
    }
  }

  void enter_subgraphs(const Graph& graph, const Node& node, size_t position, bool same_axes) {
    for (const auto& subgraph : node.subgraphs) {
      if (!edges_.contains(subgraph.get())) {
        Weights captured;
        for (const ValueId id : std::span(node.inputs).last(node.captures))
          captured.push_back(edges_of(graph).weights[id]);
        edges_.try_emplace(subgraph.get(), *subgraph, captured).first->second.spread_widths(*subgraph);
      }
      follow(*subgraph, subgraph->inputs[subgraph->inputs.size() - (node.inputs.size() - position)], same_axes);
    }
  }

  Tensors weights_of(const Graph& graph, const Node& node) {
    Tensors weights;
    for (const ValueId id : std::span(node.inputs).first(std::min(node.own_inputs(), kMostSteps)))
      weights.push_back(id == kNoValue ? Tensor{} : edges_of(graph).weights[id].value_or(Tensor{}));
    return weights;
  }

  std::unordered_map<const Graph*, Edges> edges_;
  std::set<std::pair<const Graph*, ValueId>> seen_;
  Uses uses_;
};

}  // namespace

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

int64_t integer_attribute(const Node& node, std::string_view name, int64_t fallback) {
  for (const Attribute& attribute : node.origins.front()->attributes)
    if (const auto* value = std::get_if<int64_t>(&attribute.value); value != nullptr && attribute.name == name)
      return *value;
  return fallback;
}

std::vector<Uses> find_uses(const Model& model) {
  Tracer tracer(model);
  std::vector<Uses> uses;
  uses.reserve(model.inputs.size());
  for (const ValueId input : model.graph->inputs) uses.push_back(tracer.trace(*model.graph, input));
  return uses;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  const auto is_lower = [&](size_t i) { return i < name.size() && name[i] >= 'a' && name[i] <= 'z'; };
  const auto is_upper = [&](size_t i) { return i < name.size() && name[i] >= 'A' && name[i] <= 'Z'; };
  for (size_t begin = 0, end = 0; begin < name.size(); begin = std::max(end, begin + 1)) {
    for (end = begin; is_upper(end);) ++end;
    while (is_lower(end)) ++end;
    if (is_one_of(lowercase(name.substr(begin, end - begin)), words)) return true;
  }
  return false;
}

}  // namespace ortx
