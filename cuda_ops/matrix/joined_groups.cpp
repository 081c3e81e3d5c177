#include "cuda_ops/matrix/joined_groups.h"

#include "cuda_ops/matrix/operands.h"

namespace ortx::cuda {

void separate_groups(const Conv& op, int64_t joined, const Array& y, Launcher& gpu) {
  const Ints order = channels_last_order(y.rank());
  const Array x = gpu.convert(gpu.stored_input(0), operand_type(gpu), order);
  const Array weights = gpu.stored_input(1);
  const Window window = op.resolve(x.shape(), weights.shape());
  const int64_t width = common_divisor(x.vector_width(1), joined * weights.shape()[1]);
  const Store store = make_store(conv_epilogue(gpu), y, order, 1);
  gpu.for_each(x.size() / width,
               {"matrix/joined_groups.cuh", fmt::format("separate_groups<{}>", width), store.definitions}, strided(x),
               strided(weights), dims(permute(y.shape(), order)), dims(window.strides), dims(window.dilations),
               dims(window.pads_begin), y.shape()[1] / op.group, joined, store.argument);
}

}  // namespace ortx::cuda
