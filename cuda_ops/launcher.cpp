#include "cuda_ops/launcher.h"

#include "cuda_ops/fusion/block_copy.h"
#include "cuda_ops/fusion/expression.h"

namespace ortx::cuda {

Array Launcher::input(size_t i) {
  if (!inputs().has(i)) return {};
  const Array& stored = stored_input(i);
  const DType declared = inputs()[i].type();
  return stored.type == declared && stored.layout.is_dense() ? stored : convert(stored, declared, iota(stored.rank()));
}

Array Launcher::output(size_t i) {
  if (!outputs().has(i)) return {};
  const Array array = scratch(outputs()[i].type(), outputs().shape(i));
  set_output(i, array);
  return array;
}

Array Launcher::stored_output_if(size_t i, const Ints& order, const std::function<bool(const Array&)>& can_write) {
  Array array = stored_output(i, order);
  if (!can_write(array)) set_output(i, array = scratch(array.type, Layout::dense(array.shape(), order)));
  return array;
}

Array Launcher::convert(const Array& source, DType type, const Ints& order) {
  if (!source) return {};
  Layout layout = Layout::dense(source.shape(), order);
  if (source.type == type && source.layout.is_dense(order) && source.layout.offset * source.element_bytes() % 16 == 0) {
    layout.offset = source.layout.offset;
    return source.with(layout);
  }
  const Array result = derived(source, type, layout);
  copy(source, result);
  return result;
}

void Launcher::copy(const Array& from, const Array& to) {
  if (launch_block_copy(from.broadcast(to.shape()), to, *this)) return;
  if (from.type == to.type)
    launch_expression(Expression::identity(from.as_bits()), to.as_bits(), *this);
  else
    launch_expression(Expression::identity(from), to, *this);
}

}  // namespace ortx::cuda
