#include "registry/rewrites/widen_halves.h"

#include <algorithm>
#include <unordered_map>

#include "engine/plan/specialize.h"
#include "registry/op.h"
#include "registry/ops/onnx/cast.h"

namespace ortx {
namespace {

bool is_half_tensor(const Type& type) { return type.is_tensor() && is_half(type.element); }

class Widener {
 public:
  explicit Widener(const Graph& graph)
      : graph_{.values = graph.values, .inputs = graph.inputs, .outputs = graph.outputs} {
    for (const Node& node : graph.nodes) add(node);
    for (const ValueId id : graph.outputs) round(id);
  }

  Graph finish() { return std::move(graph_); }

 private:
  void add(Node node) {
    origins_ = node.origins;
    for (auto& subgraph : node.subgraphs) subgraph = std::make_shared<Graph>(widen_halves(*subgraph));
    if (const std::optional<Types> types = widened_outputs(node)) {
      for (ValueId& id : node.inputs) id = wide(id);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        ValueId& id = node.outputs[i];
        if (id == kNoValue || graph_.type(id) == (*types)[i]) continue;
        unrounded_.insert({id, node.origins});
        id = wide_[id] = graph_.add_value((*types)[i], std::nullopt, graph_.values[id].name);
      }
    } else {
      for (const ValueId id : node.inputs) round(id);
    }
    graph_.nodes.push_back(std::move(node));
  }

  // The node's output types for float32 inputs, if it takes those and means the same by them.
  std::optional<Types> widened_outputs(const Node& node) const {
    if (!node.op) return std::nullopt;
    Types types = graph_.types(node.inputs);
    if (runs_as_control(graph_, node) || node.op->as<BitCast>() || std::ranges::none_of(types, is_half_tensor))
      return std::nullopt;
    std::ranges::replace_if(types, is_half_tensor, Type(DType::f32));
    try {
      return node.op->types(types, {});
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  ValueId wide(ValueId id) {
    if (!is_half_tensor(graph_.type(id))) return id;
    if (const auto found = wide_.find(id); found != wide_.end()) return found->second;
    const ValueId result = wide_[id] = graph_.add_value(DType::f32);
    add_cast(id, result, origins_);
    return result;
  }

  // Makes sure that the value exists in its own type.
  void round(ValueId id) {
    if (const auto pending = unrounded_.extract(id)) add_cast(wide_.at(id), id, pending.mapped());
  }

  void add_cast(ValueId from, ValueId to, const Origins& origins) {
    const OpPtr cast = bind_newest("Cast", {{"to", static_cast<int64_t>(graph_.type(to).element)}});
    graph_.nodes.push_back({cast, {from}, {to}, origins, true});
  }

  Graph graph_;
  Origins origins_;
  std::unordered_map<ValueId, ValueId> wide_;
  std::unordered_map<ValueId, Origins> unrounded_;  // So far, they exist only in float32.
};

}  // namespace

Graph widen_halves(const Graph& graph) { return Widener(graph).finish(); }

}  // namespace ortx
