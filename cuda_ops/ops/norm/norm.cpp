#include "cuda_ops/ops/norm/norm.h"

#include <algorithm>
#include <numeric>

#include "cuda_ops/fusion/taps.h"
#include "cuda_ops/ops/helpers/rows.h"
#include "cuda_ops/ops/reduce/reduce.h"

namespace ortx::cuda {
namespace {

Array moments_of(Launcher& gpu, const Array& x, const Ints& axes, bool centres, double epsilon, Passes passes) {
  const Reducer reducer{"Moments", fmt::format(", {}", centres), 4 * real_bytes(x.type), epsilon};
  return reduce_to_statistics(gpu, x, axes, reducer, 3, passes);
}

bool wants_statistics(const Problem& problem) { return problem.outputs().has(1) || problem.outputs().has(2); }

void launch_in_two_steps(const Normalize& op, Launcher& gpu, Passes passes) {
  const Array x = gpu.stored_input(0);
  const Ints axes = axes_from(normalize_axis(op.axis, x.rank()), x.rank());
  const Array moments = moments_of(gpu, x, axes, op.centres, op.epsilon, passes);
  if (wants_statistics(gpu))
    gpu.for_each(moments.size(), {"ops/norm/norm.cuh", "export_moments"}, strided(moments),
                 op.centres ? gpu.output(1) : Array{}, gpu.output(op.inverse_deviation_output()));
  const Ints order = x.layout.order();
  const Array y = gpu.stored_output(0, order);
  if (!y || y.size() == 0) return;
  const std::vector<Array> merged = with_merged_axes({x, moments, gpu.stored_input(1), gpu.stored_input(2)}, order);
  gpu.for_each(y.size(), {"ops/norm/norm.cuh", "apply_normalization"}, strided(merged[0]), strided(merged[1]),
               strided(merged[2]), strided(merged[3]), y);
}

void launch_in_two_steps(const GroupCoefficients& op, Launcher& gpu, Passes passes) {
  const Array stored = gpu.stored_input(0);
  const Size batch = stored.shape()[0];
  const int64_t channels = stored.shape()[1];
  const int64_t groups = op.norm.group_count(stored.shape());
  Shape grouped = stored.shape();
  grouped[1] = channels / groups;
  grouped.insert(grouped.begin() + 1, groups);
  const Array x = stored.reshaped(grouped);
  const Array moments = moments_of(gpu, x, axes_from(2, x.rank()), true, op.norm.epsilon, passes);
  const Array scale = gpu.input(1);
  gpu.for_each(batch * channels, {"ops/norm/norm.cuh", "group_coefficients"},
               strided(moments.reshaped({batch, groups})), scale, gpu.input(2), channels, channels / scale.size(),
               gpu.output(0), gpu.output(1), gpu.output(2));
}

using SerialNormalize = InPasses<Normalize, launch_in_two_steps, kFloatTypes>::Serial;
using TwoStepNormalize = InPasses<Normalize, launch_in_two_steps, kFloatTypes>::Cooperative;
using SerialGroupCoefficients = InPasses<GroupCoefficients, launch_in_two_steps, kFloatTypes>::Serial;
using CooperativeGroupCoefficients = InPasses<GroupCoefficients, launch_in_two_steps, kFloatTypes>::Cooperative;

struct RegisterNormalize {
  static constexpr DTypeSet kTypes = kFloatTypes;
  static constexpr int kPriority = 1;

  // x with each row as one last axis, if its rows are contiguous.
  static std::optional<Array> as_rows(const Array& x, int64_t axis) {
    Shape shape(x.shape().begin(), x.shape().begin() + axis);
    shape.push_back(rows_from(x.shape(), axis).length);
    const std::optional<Layout> layout = x.layout.reshaped(shape);
    if (!layout || (shape.back() > 1 && layout->strides.back() != 1)) return std::nullopt;
    return x.with(*layout);
  }
  static RowTile tile(const Array& x, int64_t axis) {
    const Size length = rows_from(x.shape(), axis).length;
    const std::optional<Array> rows = as_rows(x, axis);
    return RowTile::plan(length, rows ? rows->vector_width(axis) : common_divisor(length, 16 / x.element_bytes()));
  }
  // A scale or bias as one dense row.
  static Array parameter_row(Launcher& gpu, size_t i, int64_t axis) {
    Array stored = gpu.stored_input(i);
    if (!stored) return stored;
    Shape shape = gpu.inputs().shape(0);
    std::fill_n(shape.begin(), axis, 1);
    return gpu.dense(stored.broadcast(shape));
  }

  // How many fit a multiprocessor's registers, each with a row, its parameters and the next row as it is stored.
  static int blocks_holding_parameters(const RowTile& row, const Array& x, int64_t parameters, int threads) {
    constexpr int64_t kOtherRegisters = 40;
    constexpr int64_t kMostRegisters = 255;
    const int64_t bytes = row.width * row.vectors * ((1 + parameters) * real_bytes(x.type) + x.element_bytes());
    const int64_t registers = bytes / 4 + kOtherRegisters;
    return registers > kMostRegisters ? 0 : static_cast<int>(std::min<int64_t>((1 << 16) / registers, 1024) / threads);
  }

  static Verdict suits(const Normalize& op, const Problem& problem) {
    const Array& x = problem.stored_input(0);
    const int64_t axis = normalize_axis(op.axis, x.rank());
    if (!problem.outputs().has(0) || x.size() == 0) return no("it has no result to store");
    const Shape row(x.shape().begin() + axis, x.shape().end());
    for (const size_t i : {1, 2}) {
      if (!problem.inputs().has(i)) continue;
      const Tensor& parameter = problem.inputs()[i];
      if (element_count(parameter.shape(), 0, std::max<int64_t>(parameter.rank() - rank_of(row), 0)) != 1)
        return no("the scale or the bias differs from row to row");
    }
    const Verdict fits = tile(x, axis).fits();
    return fits ? needs_gpu(problem) : fits;
  }

  static void launch(const Normalize& op, Launcher& gpu) {
    const Array stored = gpu.stored_input(0);
    const int64_t axis = normalize_axis(op.axis, stored.rank());
    const Array x = as_rows(stored, axis) ? stored : gpu.dense(stored);
    Ints order = row_starts(x, axis).layout.order();
    for (const int64_t later : axes_from(axis + 1, x.rank())) order.push_back(later);
    const Array scale = parameter_row(gpu, 1, axis);
    const Array bias = parameter_row(gpu, 2, axis);
    normalize_rows(op, x, scale, bias, gpu.stored_output(0, order), gpu);
  }

  static Array row_starts(const Array& x, int64_t axis) { return as_rows(x, axis)->sliced(axis, 0, 1); }

  // The rows of x are contiguous, and y is dense with its rows in the same order.
  static void normalize_rows(const Normalize& op, const Array& x, const Array& scale, const Array& bias, const Array& y,
                             Launcher& gpu) {
    const int64_t axis = normalize_axis(op.axis, x.rank());
    const Array starts = row_starts(x, axis);
    const Array merged = with_merged_axes({starts}, starts.layout.order())[0];
    const RowTile row = tile(x, axis);
    Grid grid = row.grid(starts.size());
    // Float32 parameters are four times the bytes of a 16-bit row, so blocks keep them, and work through many rows.
    const int resident = blocks_holding_parameters(row, x, (scale ? 1 : 0) + (bias ? 1 : 0), grid.threads);
    grid.waits_itself = resident > 0 && (!scale || gpu.is_constant(scale)) && (!bias || gpu.is_constant(bias));
    if (grid.waits_itself) {
      grid.blocks[0] = smaller(grid.blocks[0], resident * gpu.target().multiprocessors);
      grid.blocks_per_multiprocessor = resident;
    } else if (x.type != DType::f64) {
      grid.blocks_per_multiprocessor = std::max(768 / grid.threads, 1);
    }
    const std::string name =
        fmt::format("normalize_in_registers<{}, {}, {}>", row.device_type(x.type), op.centres, grid.waits_itself);
    const auto statistic = [&](size_t i) {
      if (!gpu.outputs().has(i)) return Array{};
      const Array array = gpu.scratch(gpu.outputs()[i].type(), Layout::dense(gpu.outputs().shape(i), y.layout.order()));
      gpu.set_output(i, array);
      return array;
    };
    const Array mean = op.centres ? statistic(1) : Array{};
    const Array inverse_deviation = statistic(op.inverse_deviation_output());
    gpu.run(grid, {"ops/norm/norm_fast.cuh", name}, strided(merged), scale, bias, y, mean, inverse_deviation,
            int32(rows_from(x.shape(), axis).length), op.epsilon, take_tap(y, grid.blocks[0], gpu));
  }
};

struct GeneralLocalResponseNorm {
  static constexpr DTypeSet kTypes = kFloatTypes;

  static void launch(const LocalResponseNorm& op, Launcher& gpu) {
    const Array stored = gpu.stored_input(0);
    const Ints order = stored.layout.order();
    const Array y = gpu.stored_output(0, order);
    gpu.for_each(y.size(), {"ops/norm/norm.cuh", "local_response_norm"}, gpu.convert(stored, stored.type, order), y,
                 y.shape()[1], Layout::dense(y.shape(), order).strides[1], op.size, op.alpha, op.beta, op.bias);
  }
};

}  // namespace

Array bare_norm(const Normalize& op, const Array& x, DType type, Launcher& gpu) {
  Array y = gpu.scratch(type, x.shape());
  const bool lies_in_order = RegisterNormalize::as_rows(x, x.rank() - 1) && x.layout.order() == iota(x.rank());
  RegisterNormalize::normalize_rows(op, lies_in_order ? x : gpu.dense(x), {}, {}, y, gpu);
  return y;
}

ORTX_CUDA_KERNEL(Normalize, SerialNormalize);
ORTX_CUDA_KERNEL(Normalize, TwoStepNormalize);
ORTX_CUDA_KERNEL(Normalize, RegisterNormalize);
ORTX_CUDA_KERNEL(GroupCoefficients, SerialGroupCoefficients);
ORTX_CUDA_KERNEL(GroupCoefficients, CooperativeGroupCoefficients);
ORTX_CUDA_KERNEL(LocalResponseNorm, GeneralLocalResponseNorm);

}  // namespace ortx::cuda
