#include "registry/rewrites/editor.h"

#include <algorithm>

#include "engine/graph/host_values.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"

namespace ortx {
namespace {

constexpr int64_t kLargestMergedConstant = 8;

}  // namespace

void Editor::apply(Graph& graph, const Pass& pass, const Rule& rule) {
  Editor editor(graph, pass);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id)
    editor.replacements_.push_back(graph.has_values(id) ? editor.first_like(graph.tensor(id), id) : id);
  // Constant nodes go first, so that a rule may use any weight, wherever it was computed.
  const std::vector<Variability> variability = find_variability(graph).nodes;
  Ints order = iota(std::ssize(graph.nodes));
  std::ranges::stable_partition(order, [&](int64_t i) { return variability[i] != Variability::per_run; });
  for (const int64_t i : order) {
    Node node = graph.nodes[i];
    for (ValueId& id : node.inputs) id = editor.current(id);
    editor.origins_ = node.origins;
    const bool single = node.outputs.size() == 1 && node.outputs[0] != kNoValue;
    const std::optional<ValueId> replacement = single && rule ? rule(editor, node) : std::nullopt;
    editor.origins_ = node.origins;
    const ValueIds outputs = replacement ? ValueIds{*replacement} : editor.emit(node);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (node.outputs[k] == kNoValue) continue;
      ensure(graph.shape(outputs[k]) == graph.shape(node.outputs[k]) &&
                 graph.type(outputs[k]) == graph.type(node.outputs[k]),
             "a rewrite changed a value's type or shape");
      editor.replacements_[node.outputs[k]] = outputs[k];
    }
  }
  for (ValueId& id : graph.outputs) id = editor.current(id);
  graph.nodes.assign(std::make_move_iterator(editor.nodes_.begin()), std::make_move_iterator(editor.nodes_.end()));
  remove_dead_nodes(graph);
}

// Exporters write a Constant for each use, which would hide duplicate nodes.
ValueId Editor::first_like(const Tensor& tensor, ValueId id) {
  if (tensor.size() > kLargestMergedConstant || tensor.type() == DType::string) return id;
  std::vector<Size::Identity> sizes;
  std::string bytes;
  if (tensor.is_traced())
    for (const Size size : tensor.sizes()) sizes.push_back(size.resolved().identity());
  else
    bytes.assign(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  return small_constants_.try_emplace({tensor.type(), tensor.shape(), std::move(sizes), std::move(bytes)}, id)
      .first->second;
}

ValueId Editor::constant(const Tensor& tensor) {
  const auto next = static_cast<ValueId>(graph_.values.size());
  const ValueId id = first_like(tensor, next);
  return id == next ? graph_.add_tensor(tensor) : id;
}

ValueIds Editor::emit(Node node) {
  if (node.outputs.size() == 1 && node.outputs[0] != kNoValue) {
    const Origins outer = origins_;
    const std::optional<ValueId> simpler = simplify(*this, node);
    origins_ = outer;
    if (simpler) return {*simpler};
  }
  const bool random = is_random(node);
  for (auto [twin, end] = by_inputs_.equal_range(node.inputs); twin != end && !random; ++twin)
    if (twin->second->op->equals(*node.op) && graph_.types(twin->second->outputs) == graph_.types(node.outputs))
      return twin->second->outputs;

  const Node& kept = nodes_.emplace_back(std::move(node));
  by_inputs_.emplace(kept.inputs, &kept);
  for (auto id = static_cast<ValueId>(variability_.size()); id < std::ssize(graph_.values); ++id)
    variability_.push_back(variability_of_source(graph_, id));
  producers_.resize(graph_.values.size());
  const Variability variability = variability_of(kept, variability_);
  for (const ValueId id : kept.outputs) {
    if (id == kNoValue) continue;
    producers_[id] = &kept;
    variability_[id] = variability;
  }
  return kept.outputs;
}

bool Editor::depends_only_on_constants(ValueId id) const {
  return id == kNoValue || graph_.has_values(id) ||
         (id < std::ssize(variability_) && variability_[id] != Variability::per_run);
}

std::optional<double> Editor::scalar(ValueId id) const {
  if (!graph_.is_constant(id) || graph_.tensor(id).size() != 1 || !kRealTypes.contains(type(id))) return std::nullopt;
  return graph_.tensor(id).item<double>();
}

ValueId Editor::current(ValueId original) const { return original == kNoValue ? kNoValue : replacements_.at(original); }

const Node* Editor::producer(ValueId id) const {
  return id != kNoValue && id < std::ssize(producers_) ? producers_[id] : nullptr;
}

const Node* Editor::match(ValueId id, std::string_view pointwise_function) {
  const Node* node = producer(id);
  const Pointwise* op = node ? node->op->as<Pointwise>() : nullptr;
  return op && op->function == pointwise_function ? matched(node) : nullptr;
}

const Node* Editor::matched(const Node* node) {
  for (const auto& origin : node->origins)
    if (std::ranges::find(origins_, origin) == origins_.end()) origins_.insert(origins_.begin(), origin);
  return node;
}

ValueIds Editor::add(const OpPtr& op, ValueIds inputs, size_t output_count) {
  Node node = make_node(graph_, op, std::move(inputs), output_count);
  node.origins = origins_;
  return emit(std::move(node));
}

ValueId Editor::add(std::string_view op, ValueIds inputs, std::vector<Attribute> attributes) {
  const OpPtr bound = bind_newest(op, std::move(attributes), inputs.size());
  return add(bound, std::move(inputs));
}

ValueId Editor::add_to_producer(const OpPtr& op, ValueIds inputs) {
  const Origins matched = origins_;
  if (const Node* source = producer(inputs[0])) origins_ = source->origins;
  const ValueId result = add(op, std::move(inputs));
  origins_ = matched;
  return result;
}

ValueId Editor::reshape(ValueId x, const Shape& shape) {
  if (graph_.has_values(x) && shape.is_fixed())
    return shape == graph_.shape(x) ? x : constant(graph_.tensor(x).reshaped(shape));
  return add(make_op(Reshape{.allow_zero = true}), {x, constant(Tensor::ints(shape))});
}

ValueId Editor::transpose(ValueId x, const Ints& order) { return add(make_op(Transpose{order}), {x}); }

ValueId Editor::slice(ValueId x, int64_t axis, Size start, Size end, int64_t step) {
  ValueIds inputs{x};
  for (const Size number : Shape{start, end, axis, step}) inputs.push_back(constant(Tensor::ints({number})));
  return add(make_op(Slice{}), std::move(inputs));
}

}  // namespace ortx
