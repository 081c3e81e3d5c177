#include "registry/ops/onnx/softmax.h"

#include <numeric>

#include "cuda_ops/ops/helpers/rows.h"
#include "cuda_ops/ops/reduce/reduce.h"

namespace ortx::cuda {
namespace {

Ints softmax_axes(const Softmax& op, int64_t rank) {
  const int64_t axis = normalize_axis(op.axis, rank);
  return op.flattens ? axes_from(axis, rank) : Ints{axis};
}

// x and y, both dense in the order that x lies in.
std::pair<Array, Array> dense_operands(Launcher& gpu) {
  const Array x = gpu.stored_input(0);
  const Ints order = x.layout.order();
  return {gpu.convert(x, x.type, order), gpu.stored_output(0, order)};
}

Verdict rows_are_contiguous(const Softmax& op, const Problem& problem) {
  const Array& x = problem.stored_input(0);
  const std::vector<AxisRun> runs = axis_runs(x, softmax_axes(op, x.rank()));
  if (x.size() == 0 || runs.empty() || runs.size() > 2 || !runs.back().reduced)
    return no("the rows are not innermost in memory");
  return needs_gpu(problem);
}

void launch_in_two_steps(const Softmax& op, Launcher& gpu, Passes passes) {
  const auto [x, y] = dense_operands(gpu);
  const Reducer reducer{"SoftmaxStatistics", fmt::format(", {}", op.logarithm), 2 * real_bytes(x.type)};
  const Array of_rows = reduce_to_statistics(gpu, x, softmax_axes(op, x.rank()), reducer, 2, passes);
  const Array statistics = with_merged_axes({x, of_rows}, x.layout.order())[1];
  const int64_t width = common_divisor(statistics.shape().back(), 16 / x.element_bytes());
  gpu.for_each(x.size() / width, {"ops/norm/softmax.cuh", fmt::format("apply_softmax<{}, {}>", op.logarithm, width)}, x,
               y, strided(statistics));
}

struct SerialSoftmax {
  static constexpr DTypeSet kTypes = kFloatTypes;
  static void launch(const Softmax& op, Launcher& gpu) { launch_in_two_steps(op, gpu, Passes::portable); }
};

// For columns, and for a few rows so long that each needs many blocks.
struct TwoStepSoftmax {
  static constexpr DTypeSet kTypes = kFloatTypes;
  static Verdict suits(const Softmax&, const Problem& problem) { return needs_gpu(problem); }
  static void launch(const Softmax& op, Launcher& gpu) { launch_in_two_steps(op, gpu, Passes::cooperative); }
};

struct LongRowSoftmax {
  static constexpr DTypeSet kTypes = kFloatTypes;
  static constexpr int kPriority = 1;
  static constexpr int kThreads = 512;

  static Verdict suits(const Softmax& op, const Problem& problem) {
    const RowSizes rows = op.rows(problem.inputs().shape(0));
    const int64_t limit = rows.count() >= problem.target().multiprocessors ? 1 << 30 : 1 << 17;
    if (rows.length > limit) return no("its rows are too long for one block each");
    return rows_are_contiguous(op, problem);
  }
  static void launch(const Softmax& op, Launcher& gpu) {
    const auto [x, y] = dense_operands(gpu);
    const RowSizes rows = op.rows(x.shape());
    const Size bytes = round_up(rows.length * x.element_bytes(), 16);
    const bool cached = bytes + 1024 <= gpu.target().shared_bytes;  // The reduction needs a little too.
    const Grid grid{.blocks = {rows.count(), 1, 1},
                    .threads = kThreads,
                    .shared_bytes = cached ? bytes : Size(0),
                    .blocks_per_multiprocessor = 2};
    gpu.run(grid,
            {"ops/norm/softmax_fast.cuh", fmt::format("softmax_long_rows<{}, {}, {}>", op.logarithm, kThreads, cached)},
            x, y, int32(rows.length));
  }
};

struct RegisterSoftmax {
  static constexpr DTypeSet kTypes = kFloatTypes;
  static constexpr int kPriority = 2;

  static RowTile tile(const Softmax& op, const Array& x) {
    const Size length = op.rows(x.shape()).length;
    return RowTile::plan(length, common_divisor(length, 16 / x.element_bytes()));
  }
  static Verdict suits(const Softmax& op, const Problem& problem) {
    const Verdict contiguous = rows_are_contiguous(op, problem);
    return contiguous ? tile(op, problem.stored_input(0)).fits() : contiguous;
  }
  static void launch(const Softmax& op, Launcher& gpu) {
    const auto [x, y] = dense_operands(gpu);
    const RowSizes rows = op.rows(x.shape());
    const RowTile row = tile(op, x);
    const std::string name = fmt::format("softmax_in_registers<{}, {}>", op.logarithm, row.device_type(x.type));
    gpu.run(row.grid(rows.count()), {"ops/norm/softmax_fast.cuh", name}, x, y, rows.count(), int32(rows.length));
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Softmax, SerialSoftmax);
ORTX_CUDA_KERNEL(Softmax, TwoStepSoftmax);
ORTX_CUDA_KERNEL(Softmax, LongRowSoftmax);
ORTX_CUDA_KERNEL(Softmax, RegisterSoftmax);

}  // namespace ortx::cuda
