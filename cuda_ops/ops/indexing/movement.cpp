#include "registry/ops/onnx/movement.h"

#include <algorithm>

#include "cuda_ops/ops/indexing/moving.h"
#include "registry/ops/onnx/cast.h"
#include "registry/ops/onnx/constants.h"

namespace ortx::cuda {
namespace {

constexpr const char* kHeader = "ops/indexing/movement.cuh";

struct GeneralConcat {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;
  static constexpr size_t kPartsPerLaunch = 8;

  // The output lies as the largest input does, leaving aside constants, which can be laid out anew for free.
  static Ints memory_order(const Launcher& gpu) {
    // Comparing them as a std::pair would pin the sizes, and a KV cache would be recorded anew for each length.
    const auto is_lighter = [&](size_t a, size_t b) {
      const bool prepared = gpu.is_prepared(gpu.stored_input(a));
      return prepared == gpu.is_prepared(gpu.stored_input(b)) ? gpu.inputs()[a].size() < gpu.inputs()[b].size()
                                                              : prepared;
    };
    return gpu.stored_input(std::ranges::max(iota(static_cast<int64_t>(gpu.inputs().size())), is_lighter))
        .layout.order();
  }

  // Fills the matrix y, from `column` on, with matrices side by side.
  static void join(Launcher& gpu, const std::vector<Array>& parts, const Array& y, Size column) {
    if (parts.empty()) return;
    Size columns = 0;
    for (const Array& part : parts) columns += part.shape()[1];
    const Array target = y.sliced(1, column, columns);
    int width = target.vector_width(1);
    for (const Array& part : parts) width = std::min(width, part.vector_width(1));
    std::vector<Argument> arguments{strided(as_words(target, width))};
    for (const Array& part : parts) arguments.push_back(strided(as_words(part, width)));
    gpu.record_for_each(target.size() / width, {kHeader, "concat"}, std::move(arguments));
  }

  static void launch(const Concat& op, Launcher& gpu) {
    const Ints order = memory_order(gpu);
    const Array y = gpu.stored_output(0, order).permuted(order);
    const int64_t axis = inverse_permutation(order)[normalize_axis(op.axis, y.rank())];
    const RowSizes rows = rows_along(y.shape(), axis);
    // As part of another Concat's output, y may have gaps that no matrix can describe.
    const std::optional<Layout> as_matrix = y.layout.reshaped({rows.outer, rows.length * rows.inner});
    const Array matrix = as_matrix ? y.with(*as_matrix) : Array{};

    std::vector<Array> waiting;
    Size waiting_from = 0;
    Size start = 0;
    for (size_t i = 0; i < gpu.inputs().size(); ++i) {
      Array part = gpu.stored_input(i);
      if (part.size() == 0) continue;
      if (gpu.is_prepared(part) && part.type != y.type) part = gpu.convert(part, y.type, order);
      part = part.permuted(order);
      const Size length = part.shape()[axis];
      const std::optional<Layout> flat = part.layout.reshaped({rows.outer, length * rows.inner});
      const Array target = y.sliced(axis, start, length);
      const bool in_place = part.buffer == y.buffer && part.layout == target.layout;
      const bool joins = !in_place && flat && matrix && part.type == y.type;
      if (joins)
        waiting.push_back(part.with(*flat));
      else if (!in_place)
        gpu.copy(part, target);
      start += length;
      if (joins && waiting.size() < kPartsPerLaunch) continue;
      join(gpu, waiting, matrix, waiting_from * rows.inner);
      waiting.clear();
      waiting_from = start;
    }
    join(gpu, waiting, matrix, waiting_from * rows.inner);
  }
};

struct GeneralPad {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const Pad& op, Launcher& gpu) {
    Array kept = movable_input(gpu, 0);
    const Ints order = kept.layout.order();
    Shape before;
    for (const Pad::Axis& axis : op.axes(gpu.inputs())) {
      kept = kept.sliced(std::ssize(before), axis.first_kept, axis.kept);
      before.push_back(axis.before);
    }
    if (kept.shape() == gpu.outputs().shape(0))
      return gpu.set_output(0, {kept.buffer, gpu.stored_output_type(0), kept.layout});

    const Array x = kept.permuted(order);
    const Array y = gpu.stored_output(0, order).permuted(order);
    const Tensor known = op.value(gpu.inputs());
    const Array given = known.on_host() ? gpu.constant(known) : gpu.stored_input(2);
    const Array value = gpu.convert(given, y.type, iota(given.rank()));
    const int width = x.shape().back() == y.shape().back() ? x.vector_width(x.rank() - 1) : 1;
    gpu.for_each(y.size() / width, {kHeader, fmt::format("pad<{}, {}>", static_cast<int>(op.mode), width)}, strided(x),
                 dims(permute(before, order)), value.as_bits(), dims(y.shape()), y.as_bits());
  }
};

// An image, and the same with its blocks stacked as channels, both as [N, C, H / block, block, W / block, block].
std::pair<Array, Array> block_views(const Array& space, const Array& depth, int64_t block, DepthToSpace::Mode mode) {
  const Size batch = space.shape()[0];
  const Size channels = space.shape()[1];
  const Size height = depth.shape()[2];
  const Size width = depth.shape()[3];
  return {space.reshaped({batch, channels, height, block, width, block}),
          mode == DepthToSpace::Mode::dcr
              ? depth.reshaped({batch, block, block, channels, height, width}).permuted({0, 3, 4, 1, 5, 2})
              : depth.reshaped({batch, channels, block, block, height, width}).permuted({0, 1, 4, 2, 5, 3})};
}

struct CopySpaceToDepth {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const SpaceToDepth& op, Launcher& gpu) {
    const Array x = gpu.stored_input(0);
    const auto [space, depth] = block_views(x, gpu.stored_output(0, x.layout.order()), op.block, op.mode);
    gpu.copy(space, depth);
  }
};

struct CopyDepthToSpace {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const DepthToSpace& op, Launcher& gpu) {
    const Array x = gpu.stored_input(0);
    const auto [space, depth] =
        block_views(gpu.stored_output(0, gpu.wants_row_major(0) ? iota(4) : x.layout.order()), x, op.block, op.mode);
    gpu.copy(depth, space);
  }
};

struct GeneralTrilu {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const Trilu& op, Launcher& gpu) {
    const RowSizes rows = rows_along(gpu.inputs().shape(0), -2);
    const Array x = movable_input(gpu, 0, {rows.outer, rows.length, rows.inner});
    gpu.for_each(x.size(), {kHeader, "trilu"}, strided(x), gpu.input(1), op.upper, row_major_output(gpu).as_bits());
  }
};

struct GeneralReverseSequence {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const ReverseSequence& op, Launcher& gpu) {
    const RowSizes rows = rows_along(gpu.inputs().shape(0), 1);
    const Shape shape{rows.outer, rows.length, rows.inner};
    const Ints time_first{op.time_axis, 1 - op.time_axis, 2};
    const Array y = row_major_output(gpu).as_bits().reshaped(shape).permuted(time_first);
    gpu.for_each(y.size(), {kHeader, "reverse_sequence"}, strided(movable_input(gpu, 0, shape).permuted(time_first)),
                 gpu.input(1), strided(y), gpu.fault("a sequence length is out of range"));
  }
};

struct GeneralRange {
  static constexpr DTypeSet kTypes = kFloatTypes | kIntegerTypes;

  static void launch(const Range&, Launcher& gpu) {
    const Tensor& start = gpu.inputs()[0];
    const Tensor& delta = gpu.inputs()[2];
    const Array y = gpu.output(0);
    if (is_float(y.type))
      return gpu.for_each(y.size(), {kHeader, "range"}, start.item<double>(), delta.item<double>(), y);
    const auto bits = [](const Tensor& x) { return x.is_traced() ? x.sizes()[0] : Size(x.item<uint64_t>()); };
    gpu.for_each(y.size(), {kHeader, "range"}, bits(start), bits(delta), y);
  }
};

struct RenameBits {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const BitCast& op, Launcher& gpu) {
    Array x = gpu.input(0);
    x.type = op.to;
    gpu.set_output(0, x);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Concat, GeneralConcat);
ORTX_CUDA_KERNEL(Pad, GeneralPad);
ORTX_CUDA_KERNEL(SpaceToDepth, CopySpaceToDepth);
ORTX_CUDA_KERNEL(DepthToSpace, CopyDepthToSpace);
ORTX_CUDA_KERNEL(Trilu, GeneralTrilu);
ORTX_CUDA_KERNEL(ReverseSequence, GeneralReverseSequence);
ORTX_CUDA_KERNEL(Range, GeneralRange);
ORTX_CUDA_KERNEL(BitCast, RenameBits);

}  // namespace ortx::cuda
