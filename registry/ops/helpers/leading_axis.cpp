#include "registry/ops/helpers/leading_axis.h"

#include "registry/ops/onnx/movement.h"

namespace ortx {
namespace {

// Unlike Transpose, one operator serves every rank, so a Runner can keep its plans.
struct MoveAxis {
  static constexpr std::string_view kName = "MoveAxis";
  int64_t from;
  int64_t to;
  bool reverses;

  Layout moved(Layout layout) const {
    const int64_t source = normalize_axis(from, layout.rank());
    if (reverses) layout = layout.sliced(source, layout.shape[source] - 1, layout.shape[source], -1);
    Ints order = iota(layout.rank());
    order.erase(order.begin() + source);
    order.insert(order.begin() + normalize_axis(to, layout.rank()), source);
    return layout.permuted(order);
  }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const { return {moved(Layout::dense(inputs.shape(0))).shape}; }
  std::optional<Layout> view(const Inputs&, const Layout& source, size_t) const { return moved(source); }
};

}  // namespace

AxisMover::AxisMover(int64_t axis, bool reverses)
    : axis_(axis),
      reverses_(reverses),
      to_front_(make_op(MoveAxis{axis, 0, reverses})),
      from_front_(make_op(MoveAxis{0, axis, reverses})) {}

Tensor AxisMover::apply(const OpPtr& op, const Tensor& tensor, Runner& runner) const {
  if (normalize_axis(axis_, tensor.rank()) == 0 && !reverses_) return tensor;
  return runner.apply(op, {tensor}, 1)[0];
}

Tensor take_rows(const Tensor& tensor, int64_t first, int64_t count, Runner& runner) {
  const Layout part = Layout::dense(tensor.shape()).sliced(0, first, count);
  if (part.size() == 0) return {tensor.type(), part.shape};
  if (is_packed(tensor.type())) return gather_strided(runner.to_host(tensor), part);
  return {tensor.type(), part.shape, tensor.row(first).storage(), tensor.place()};
}

Tensor take_row(const Tensor& tensor, int64_t index, Runner& runner) {
  return take_rows(tensor, index, 1, runner).reshaped({tensor.shape().begin() + 1, tensor.shape().end()});
}

void RowStack::push(const Tensor& row, Runner& runner) {
  constexpr size_t kRowsPerBlock = 1024;
  if (!rows_.empty() && row.shape() != rows_[0].shape())
    throw ModelError("a scan output changes from {} to {} between iterations", describe(rows_[0]), describe(row));
  if (rows_.size() == kRowsPerBlock) {
    blocks_.push_back(runner.stack(rows_));
    rows_.clear();
  }
  rows_.push_back(row);
}

Tensor RowStack::finish(Runner& runner) {
  static const OpPtr join = make_op(Concat{0});
  blocks_.push_back(runner.stack(rows_));
  return blocks_.size() == 1 ? blocks_[0] : runner.apply(join, blocks_, 1)[0];
}

}  // namespace ortx
