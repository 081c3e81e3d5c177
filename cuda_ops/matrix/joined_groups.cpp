#include "cuda_ops/matrix/joined_groups.h"

#include "cuda_ops/matrix/operands.h"

namespace ortx::cuda {

Array watch_for_nan(Expression& epilogue, Launcher& gpu) {
  // A launch with state would run every time.
  if (gpu.is_prepared(gpu.stored_input(0))) return gpu.constant(Tensor::scalar(DType::i32, 1));
  Array flag = gpu.state(Tensor::scalar(DType::i32, 0));
  epilogue.statements = fmt::format("if (sum != sum) *c{} = 1; {}", epilogue.scalars.size(), epilogue.statements);
  epilogue.scalars.emplace_back(flag);
  return flag;
}

void separate_groups(const Conv& op, int64_t joined, const Array& saw_nan, const Array& y, Launcher& gpu) {
  const Ints order = channels_last_order(y.rank());
  const Array x = gpu.convert(gpu.stored_input(0), operand_type(gpu), order);
  const Array weights = gpu.stored_input(1);
  const Window window = op.resolve(x.shape(), weights.shape());
  const int64_t width = common_divisor(x.vector_width(1), joined * weights.shape()[1]);
  const Store store = make_store(conv_epilogue(gpu), y, order, 1);
  const Size vectors = x.size() / width;
  const Size threads = smaller(vectors, 512 * gpu.target().multiprocessors);
  gpu.for_each(threads, {"matrix/joined_groups.cuh", fmt::format("separate_groups<{}>", width), store.definitions},
               threads, vectors, saw_nan, strided(x), strided(weights), dims(permute(y.shape(), order)),
               dims(window.strides), dims(window.dilations), dims(window.pads_begin), y.shape()[1] / op.group, joined,
               store.argument);
}

}  // namespace ortx::cuda
