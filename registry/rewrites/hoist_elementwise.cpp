// f(view(x), y) becomes view(f(x, y with the view undone)), so that f can join the epilogue of x's product.
#include <algorithm>
#include <unordered_map>

#include "registry/ops/internal/quantized.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

constexpr int kMostViews = 4;

bool rearranges(const Node* node) { return node && (node->op->as<Reshape>() || node->op->as<Transpose>()); }

// The shape that an operand of `output` must take to be the same operand of `source`, which `output` is reshaped from.
std::optional<Shape> shape_before_reshape(const Shape& operand, const Shape& output, const Shape& source) {
  std::optional<Layout> layout = Layout::dense(operand).broadcast(output).reshaped(source);
  if (!layout) return std::nullopt;
  for (int64_t axis = 0; axis < layout->rank(); ++axis)
    if (layout->strides[axis] == 0) layout->shape[axis] = 1;
  return layout->shape;
}

class Hoister {
 public:
  std::optional<ValueId> operator()(Editor& editor, const Node& node) {
    const Shape shape = editor.shape(node.outputs[0]);
    if (node.op->as<Conv>() || node.op->as<MatMul>() || is_quantized_product(*node.op))
      product_of_[node.outputs[0]] = ++products_;
    if (!node.op->as<Pointwise>() || element_count(shape) == 0) return std::nullopt;
    // The latest product is the one that can take the others' results as operands.
    size_t lead = 0;
    int latest = 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int product = node.inputs[i] != kNoValue && editor.shape(node.inputs[i]) == shape
                              ? product_behind(editor, node.inputs[i])
                              : 0;
      if (product > latest) latest = product, lead = i;
    }
    if (latest == 0) return std::nullopt;
    product_of_[node.outputs[0]] = latest;
    if (!rearranges(editor.producer(node.inputs[lead]))) return std::nullopt;
    return hoist(editor, node.op, node.inputs, lead, latest);
  }

 private:
  int product_behind(const Editor& editor, ValueId id) const {
    for (int i = 0; i < kMostViews && rearranges(editor.producer(id)); ++i) id = editor.producer(id)->inputs[0];
    const auto found = product_of_.find(id);
    return found == product_of_.end() ? 0 : found->second;
  }

  ValueId hoist(Editor& editor, const OpPtr& op, const ValueIds& inputs, size_t lead, int product) {
    const Node* view = editor.producer(inputs[lead]);
    const std::optional<ValueIds> undone = rearranges(view) ? undo(editor, *view, inputs) : std::nullopt;
    if (!undone) {
      const ValueId result = editor.add(op, inputs);
      product_of_[result] = product;
      return result;
    }
    ValueIds view_inputs = view->inputs;
    view_inputs[0] = hoist(editor, op, *undone, lead, product);
    return editor.add(view->op, view_inputs);
  }

  static std::optional<ValueIds> undo(Editor& editor, const Node& view, ValueIds operands) {
    const Shape output = editor.shape(view.outputs[0]);
    for (ValueId& id : operands) {
      if (id == kNoValue) continue;
      Shape shape = editor.shape(id);
      if (id == view.outputs[0]) {
        id = view.inputs[0];
      } else if (element_count(shape) == 1) {
        id = editor.reshape(id, {});
      } else if (const auto* transpose = view.op->as<Transpose>()) {
        shape.insert(shape.begin(), output.size() - shape.size(), 1);
        id = editor.transpose(editor.reshape(id, shape), inverse_permutation(transpose->order(rank_of(output))));
      } else if (const auto before = shape_before_reshape(shape, output, editor.shape(view.inputs[0]))) {
        id = editor.reshape(id, *before);
      } else {
        return std::nullopt;
      }
    }
    return operands;
  }

  std::unordered_map<ValueId, int> product_of_;  // Products are numbered from 1, in order.
  int products_ = 0;
};

}  // namespace

void hoist_elementwise(Graph& graph, const Pass& pass) { Editor::apply(graph, pass, Hoister{}); }

}  // namespace ortx
