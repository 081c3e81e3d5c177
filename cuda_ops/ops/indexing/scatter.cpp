#include "registry/ops/onnx/scatter.h"

#include "cuda_ops/ops/indexing/moving.h"

namespace ortx::cuda {
namespace {

constexpr const char* kHeader = "ops/indexing/scatter.cuh";

struct GeneralScatterTargets {
  static constexpr DTypeSet kTypes{DType::i32, DType::i64};

  static void launch(const ScatterTargets& op, Launcher& gpu) {
    const Array targets = gpu.output(0);
    const Argument fault = gpu.fault("an index is out of range");
    if (op.axis)
      return gpu.for_each(targets.size(), {kHeader, "element_targets"}, strided(gpu.stored_input(0)), dims(op.data),
                          static_cast<int>(normalize_axis(*op.axis, rank_of(op.data))), targets, fault);
    const Array indices = gpu.input(0);
    const Shape sizes(op.data.begin(), op.data.begin() + indices.shape().back());
    gpu.for_each(targets.size(), {kHeader, "slice_targets"}, indices, dims(sizes), targets, fault);
  }
};

struct GeneralScatterRows {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const ScatterRows& op, Launcher& gpu) {
    const Array targets = gpu.input(ScatterRows::kTargets);
    const Array order = gpu.input(ScatterRows::kOrder);
    const Array y = order ? gpu.output(0) : row_major_output(gpu);
    gpu.copy(gpu.stored_input(ScatterRows::kData), y);
    if (order) {
      const Array updates = gpu.input(ScatterRows::kUpdates);
      return gpu.for_each(updates.size(), {kHeader, fmt::format("reduce_rows<{}>", static_cast<int>(op.reduction))},
                          targets, order, strided(updates), y);
    }
    const Array last = targets.size() > 1 ? gpu.scratch(DType::i32, Shape{y.shape()[0]}) : Array{};
    if (last)
      for (const char* step : {"clear_last_updates", "find_last_updates"})
        gpu.for_each(targets.size(), {kHeader, step}, targets, last);
    const Array updates = movable_input(gpu, ScatterRows::kUpdates);
    const int width = updates.vector_width(1);
    gpu.for_each(updates.size() / width, {kHeader, "replace_rows"}, targets, last, strided(as_words(updates, width)),
                 as_words(y, width));
  }
};

struct GeneralTensorScatter {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const TensorScatter& op, Launcher& gpu) {
    const auto four_axes = [&](size_t i) {
      const Size batch = gpu.inputs().shape(i)[0];
      const RowSizes rows = rows_along(gpu.inputs().shape(i), op.axis);
      return movable_input(gpu, i, {batch, rows.outer / batch, rows.length, rows.inner});
    };
    const Array cache = four_axes(0);
    const Array update = four_axes(1);
    const int width = std::min(cache.vector_width(3), update.vector_width(3));
    const Array y = as_words(row_major_output(gpu).reshaped({cache.size()}), width);
    const Size threads = smaller(y.size(), 1024L * gpu.target().multiprocessors);
    gpu.for_each(threads, {kHeader, "tensor_scatter"}, threads, strided(as_words(cache, width)),
                 strided(as_words(update, width)), gpu.input(2), op.circular, y,
                 gpu.fault("a write index is out of range"));
    if (cache.layout.is_dense() && cache.layout.offset == 0) gpu.allow_in_place(cache, y);
  }
};

struct GeneralCol2Im {
  static constexpr DTypeSet kTypes = kRealTypes;

  static void launch(const Col2Im& op, Launcher& gpu) {
    const Window window = op.window(gpu.inputs());
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {kHeader, "col2im"}, gpu.input(0), dims(window.input), dims(window.kernel),
                 dims(window.output), dims(window.strides), dims(window.dilations), dims(window.pads_begin), y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(ScatterTargets, GeneralScatterTargets);
ORTX_CUDA_KERNEL(ScatterRows, GeneralScatterRows);
ORTX_CUDA_KERNEL(TensorScatter, GeneralTensorScatter);
ORTX_CUDA_KERNEL(Col2Im, GeneralCol2Im);

}  // namespace ortx::cuda
