// x * cos + concat(-second half of x, first half of x) * sin, without the Concat: split the last axis in two, and the
// swapped halves are a view of x with a negative stride. The whole embedding is then one element-wise kernel.
#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

// What `id` is the first or second half of, along the last axis.
std::optional<ValueId> whole_of(Editor& editor, ValueId id, int64_t half) {
  const Node* node = editor.producer(id);
  if (!node || !node->op->traits().is_view || editor.shape(node->inputs[0]).empty()) return std::nullopt;
  const Layout whole = Layout::dense(editor.shape(node->inputs[0]));
  const Size length = whole.shape.back() / 2;
  const size_t output = std::ranges::find(node->outputs, id) - node->outputs.begin();
  const auto part = node->op->view(editor.graph().operands(node->inputs), whole, output);
  if (whole.shape.back() % 2 != 0 || part != whole.sliced(whole.rank() - 1, half * length, length)) return std::nullopt;
  return node->inputs[0];
}

std::optional<ValueId> before_rotation(Editor& editor, ValueId id) {
  const Node* concat = editor.match<Concat>(id);
  const Node* negation = concat && concat->inputs.size() == 2 ? editor.match(concat->inputs[0], "Neg") : nullptr;
  if (!negation) return std::nullopt;
  const std::optional<ValueId> x = whole_of(editor, negation->inputs[0], 1);
  return x && whole_of(editor, concat->inputs[1], 0) == x && editor.shape(*x) == editor.shape(id) ? x : std::nullopt;
}

ValueId in_halves(Editor& editor, ValueId x) {
  Shape shape = editor.shape(x);
  shape.back() /= 2;
  shape.insert(shape.end() - 1, 2);
  return editor.reshape(x, shape);
}

}  // namespace

std::optional<ValueId> rotate_halves_in_place(Editor& editor, const Node& node) {
  const auto* op = node.op->as<Pointwise>();
  if (!op || op->function != "Add") return std::nullopt;
  const Node* straight = editor.match(node.inputs[0], "Mul");
  const Node* crossed = editor.match(node.inputs[1], "Mul");
  const std::optional<ValueId> x = straight && crossed ? before_rotation(editor, crossed->inputs[0]) : std::nullopt;
  if (!x || straight->inputs[0] != *x || !is_float(editor.type(*x))) return std::nullopt;
  const Shape shape = editor.shape(*x);
  for (const ValueId table : {straight->inputs[1], crossed->inputs[1]})
    if (editor.shape(table).empty() || editor.shape(table).back() != shape.back()) return std::nullopt;

  const ValueId halves = in_halves(editor, *x);
  const ValueId swapped = editor.slice(halves, -2, 1, -3, -1);
  const ValueId signs = editor.constant(Tensor::of<double>(editor.type(*x), {2, 1}, {-1, 1}));
  const ValueId sines = editor.add("Mul", {in_halves(editor, crossed->inputs[1]), signs});
  const ValueId sum = editor.add("Add", {editor.add("Mul", {halves, in_halves(editor, straight->inputs[1])}),
                                         editor.add("Mul", {swapped, sines})});
  return editor.reshape(sum, editor.shape(node.outputs[0]));
}

}  // namespace ortx
