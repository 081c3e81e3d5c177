#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/operands.h"
#include "registry/ops/onnx/conv.h"
#include "registry/ops/onnx/matmul.h"

namespace ortx::cuda {
namespace {

struct GeneralMatMul {
  static constexpr DTypeSet kTypes = kFloatTypes | kIntegerTypes | kFloatCodes;

  static void launch(const MatMul& op, Launcher& gpu) {
    const MatMul::Sizes sizes = MatMul::sizes(gpu.inputs().shape(0), gpu.inputs().shape(1));
    const Array a = left_matrix(gpu);
    const Array b = right_matrix(gpu);
    // Both become [batch..., rows, columns] views of the first factor of each output element.
    std::array layouts{a.layout, b.layout};
    layouts[0].shape.back() = layouts[1].shape.back() = 1;
    std::swap(layouts[1].shape.back(), layouts[1].shape[b.rank() - 2]);
    std::swap(layouts[1].strides.back(), layouts[1].strides[b.rank() - 2]);
    Shape shape = sizes.batch;
    shape.insert(shape.end(), {sizes.rows, sizes.columns});
    for (Layout& layout : layouts) layout = layout.broadcast(shape);
    merge_axes(layouts);

    const Ints order = iota(gpu.outputs()[0].rank());
    const Array y = gpu.stored_output(0, order);
    const Store store = make_store(epilogue_of(op, gpu), y, order, 1);
    gpu.for_each(y.size(), {"matrix/general.cuh", "general_matmul", store.definitions}, strided(a.with(layouts[0])),
                 strided(b.with(layouts[1])), sizes.depth, a.layout.strides.back(), b.layout.strides.back(),
                 store.columns, store.argument);
    gpu.count_multiply_adds(y.size(), sizes.depth);
  }
};
ORTX_CUDA_KERNEL(MatMul, GeneralMatMul);
ORTX_CUDA_KERNEL(QuantizedMatMul, GeneralMatMul);

struct GeneralConv {
  static constexpr DTypeSet kTypes = kFloatTypes | kIntegerTypes | kFloatCodes;

  static void launch(const Conv& op, Launcher& gpu) {
    const Array x = gpu.stored_input(0);
    const Array weights = gpu.stored_input(1);
    const Window window = op.resolve(x.shape(), weights.shape());
    const Expression epilogue = epilogue_of(op, gpu);
    const bool channels_last =
        epilogue.edge_table || (x.layout.strides[1] == 1 && x.shape()[1] > 1 && !gpu.wants_row_major(0));
    const Ints order = channels_last ? channels_last_order(x.rank()) : iota(x.rank());
    const Array y = gpu.stored_output(0, order);
    const Store store = make_store(epilogue, y, order, 1);
    gpu.for_each(y.size(), {"matrix/general.cuh", fmt::format("general_conv<{}>", channels_last), store.definitions},
                 strided(x), strided(weights), dims(permute(y.shape(), order)), dims(window.strides),
                 dims(window.dilations), dims(window.pads_begin), y.shape()[1] / op.group, store.argument);
    gpu.count_multiply_adds(y.size(), window.taps() * weights.shape()[1]);
  }
};
ORTX_CUDA_KERNEL(Conv, GeneralConv);
ORTX_CUDA_KERNEL(QuantizedConv, GeneralConv);

}  // namespace
}  // namespace ortx::cuda
