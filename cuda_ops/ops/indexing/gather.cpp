#include "registry/ops/onnx/gather.h"

#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/ops/helpers/rows.h"
#include "cuda_ops/ops/indexing/moving.h"

namespace ortx::cuda {
namespace {

constexpr std::string_view kBadIndex = "an index is out of range";

// The data as [outer, length, inner], and the output, both in the widest words that their rows allow.
std::pair<Array, Array> rows_as_words(Launcher& gpu, const RowSizes& rows) {
  Array data = movable_input(gpu, 0, {rows.outer, rows.length, rows.inner});
  // A tied embedding is the transpose of the logits' weights. Its rows are gathered from the copy that their GEMM
  // reads.
  if (rows.inner > 1 && data.layout.strides[2] > 1 && gpu.is_constant(data)) {
    data.type = gpu.stored_output_type(0);
    data = with_aligned_rows(data, data.type, gpu).as_bits();
  }
  const Array y = row_major_output(gpu);
  const int width = data.vector_width(2);
  return {as_words(data, width), as_words(y.reshaped({y.size()}), width)};
}

void look_up_with_epilogue(Launcher& gpu) {
  Array table = gpu.stored_input(0);
  if (table.layout.strides[1] != 1) table = with_aligned_rows(table, table.type, gpu);
  const Array y = row_major_output(gpu);
  const Store store = make_store(gpu.epilogue(), y, iota(y.rank()), table.vector_width(1));
  const Size vectors = store.columns / store.width;
  gpu.for_each(store.rows * vectors, {"ops/indexing/look_up.cuh", "look_up", store.definitions}, strided(table),
               gpu.input(1), size_divisor(vectors, y.size() <= INT32_MAX), store.argument, gpu.fault(kBadIndex));
}

struct GeneralGather {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const Gather& op, Launcher& gpu) {
    if (!gpu.epilogue().statements.empty()) return look_up_with_epilogue(gpu);
    const RowSizes rows = rows_along(gpu.inputs().shape(0), op.axis);
    const Tensor& indices = gpu.inputs()[1];
    if (indices.on_host() && indices.size() == 1) {
      const Array data = gpu.stored_input(0);
      const int64_t index = normalize_index(indices.item<int64_t>(), rows.length);
      return gpu.set_output(
          0, data.sliced(normalize_axis(op.axis, data.rank()), index, 1).reshaped(gpu.outputs().shape(0)));
    }
    const auto [data, y] = rows_as_words(gpu, rows);
    gpu.for_each(y.size(), {"ops/indexing/gather.cuh", "gather"}, strided(data), gpu.input(1), indices.size(), y,
                 gpu.fault(kBadIndex));
  }
};

struct GeneralGatherElements {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const GatherElements& op, Launcher& gpu) {
    const Array y = row_major_output(gpu).as_bits();
    gpu.for_each(y.size(), {"ops/indexing/gather.cuh", "gather_elements"}, strided(movable_input(gpu, 0)),
                 strided(gpu.stored_input(1)), static_cast<int>(normalize_axis(op.axis, y.rank())), y,
                 gpu.fault(kBadIndex));
  }
};

struct GeneralGatherND {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const GatherND& op, Launcher& gpu) {
    const Shape& shape = gpu.inputs().shape(0);
    const Array indices = gpu.input(1);
    const int64_t end = op.batch_axes + indices.shape().back();
    const Shape sizes(shape.begin() + op.batch_axes, shape.begin() + end);
    const auto [data, y] = rows_as_words(
        gpu, {element_count(shape, 0, op.batch_axes), element_count(sizes), element_count(shape, end, rank_of(shape))});
    gpu.for_each(y.size(), {"ops/indexing/gather.cuh", "gather_slices"}, strided(data), indices, dims(sizes),
                 element_count(indices.shape(), op.batch_axes, indices.rank() - 1), y, gpu.fault(kBadIndex));
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Gather, GeneralGather);
ORTX_CUDA_KERNEL(GatherElements, GeneralGatherElements);
ORTX_CUDA_KERNEL(GatherND, GeneralGatherND);

}  // namespace ortx::cuda
