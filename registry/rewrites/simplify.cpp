// Canonical forms, so that the other rewrites meet one spelling.
#include <algorithm>

#include "registry/ops/onnx/gather.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/editor.h"

namespace ortx {
namespace {

constexpr size_t kLongestViewChain = 4;

// The order that gives `layout` from a dense tensor of `shape`, if one does.
std::optional<Ints> as_permutation(const Layout& layout, const Shape& shape) {
  if (layout.rank() != rank_of(shape) || layout.offset != 0) return std::nullopt;
  const Layout dense = Layout::dense(shape);
  Ints unused = iota(layout.rank());
  Ints order;
  for (int64_t axis = 0; axis < layout.rank(); ++axis) {
    const auto source = std::ranges::find_if(unused, [&](int64_t other) {
      return always_equal(shape[other], layout.shape[axis]) &&
             (shape[other] == 1 || always_equal(dense.strides[other], layout.strides[axis]));
    });
    if (source == unused.end()) return std::nullopt;
    order.push_back(*source);
    unused.erase(source);
  }
  return order;
}

// As Editor::reshape writes it, with every size spelled out.
bool is_plain_reshape(const Graph& graph, const Node& node) {
  const auto* reshape = node.op->as<Reshape>();
  return reshape && reshape->allow_zero &&
         always_equal(size_list(graph.operands(node.inputs), 1), graph.shape(node.outputs[0]).resolved());
}

// A chain of views that amounts to nothing, to one Reshape or to one Transpose becomes that.
std::optional<ValueId> compose_views(Editor& editor, const Node& node) {
  const Graph& graph = editor.graph();
  std::vector<const Node*> chain{&node};  // From the last view to the first.
  while (chain.size() < kLongestViewChain) {
    const Node* source = editor.producer(chain.back()->inputs[0]);
    if (!source || !source->op->traits().is_view || source->outputs.size() != 1) break;
    chain.push_back(source);
  }
  for (; !chain.empty(); chain.pop_back()) {
    const ValueId base = chain.back()->inputs[0];
    const Shape shape = editor.shape(base);
    std::optional<Layout> layout = Layout::dense(shape);
    for (auto view = chain.rbegin(); view != chain.rend() && layout; ++view)
      layout = (*view)->op->view(graph.operands((*view)->inputs), *layout, 0);
    if (!layout || !always_equal(layout->size(), element_count(shape)) || layout->size() == 0) continue;
    if (layout->is_dense()) {
      if (always_equal(layout->shape, shape)) return base;
      const bool is_canonical = chain.size() == 1 && is_plain_reshape(graph, node);
      return is_canonical ? std::nullopt : std::optional(editor.reshape(base, layout->shape));
    }
    if (const std::optional<Ints> order = as_permutation(*layout, shape); order && chain.size() > 1)
      return editor.transpose(base, *order);
  }
  return std::nullopt;
}

// Picking one known index is a view.
std::optional<ValueId> gather_as_slice(Editor& editor, const Node& node) {
  if (!editor.graph().has_values(node.inputs[1]) || editor.graph().tensor(node.inputs[1]).size() != 1)
    return std::nullopt;
  const Size picked = editor.graph().tensor(node.inputs[1]).sizes()[0];
  const Shape shape = editor.shape(node.inputs[0]);
  const int64_t axis = normalize_axis(node.op->as<Gather>()->axis, rank_of(shape));
  const Size index = picked < 0 ? picked + shape[axis] : picked;
  if (index < 0 || index >= shape[axis]) return std::nullopt;  // The kernel reports it.
  return editor.reshape(editor.slice(node.inputs[0], axis, index, index + 1), editor.shape(node.outputs[0]));
}

// An outer product sums nothing. As a Mul it keeps its precision, which is how rotary angles stay exact.
std::optional<ValueId> outer_product_as_mul(Editor& editor, const Node& node) {
  const Shape a = editor.shape(node.inputs[0]);
  if (a.size() < 2 || a.back() != 1 || editor.shape(node.inputs[1]).size() < 2) return std::nullopt;
  return editor.add("Mul", node.inputs);
}

// The value of 16 bits that `x` is a view of, after a Cast to float32, under those same views.
std::optional<ValueId> before_widening(Editor& editor, ValueId x, DType type, size_t views_left = kLongestViewChain) {
  const Node* node = editor.producer(x);
  if (!node || node->outputs.size() != 1 || editor.type(x) != DType::f32) return std::nullopt;
  if (const auto* op = node->op->as<Pointwise>(); op && op->function == "Cast" && editor.type(node->inputs[0]) == type)
    return node->inputs[0];
  if (!node->op->traits().is_view || views_left == 0) return std::nullopt;
  const std::optional<ValueId> source = before_widening(editor, node->inputs[0], type, views_left - 1);
  if (!source) return std::nullopt;
  ValueIds inputs = node->inputs;
  inputs[0] = *source;
  return editor.add(node->op, inputs);
}

}  // namespace

std::optional<ValueId> simplify(Editor& editor, const Node& node) {
  if (node.op->traits().is_view) return compose_views(editor, node);
  if (node.op->as<Gather>()) return gather_as_slice(editor, node);
  if (node.op->as<MatMul>()) return outer_product_as_mul(editor, node);
  const auto* pointwise = node.op->as<Pointwise>();
  if (pointwise && pointwise->function == "Cast" &&
      (kFloatTypes | kIntegerTypes | DTypeSet{DType::boolean}).contains(pointwise->to) &&
      pointwise->to == editor.type(node.inputs[0]))
    return node.inputs[0];
  if (pointwise && pointwise->function == "Cast" && is_half(pointwise->to))
    return before_widening(editor, node.inputs[0], pointwise->to);
  return std::nullopt;
}

}  // namespace ortx
