#include "registry/ops/onnx/recurrent.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda_ops/ops/reduce/reduce.h"
#include "cuda_ops/ops/sequence/recurrent_settings.cuh"

namespace ortx::cuda {
namespace {

device::RecurrenceSettings settings_of(const Recurrence& op, const Inputs& inputs) {
  device::RecurrenceSettings settings{.steps = inputs.shape(Recurrence::kX)[0],
                                      .batch = inputs.shape(Recurrence::kX)[1],
                                      .hidden = inputs.shape(Recurrence::kR)[2],
                                      .directions = op.directions(),
                                      .first_is_reversed = op.direction == Recurrence::Direction::reverse ? 1 : 0,
                                      .input_forget = op.input_forget ? 1 : 0,
                                      .clip = op.clip};
  const size_t each = op.activations.size() / op.directions();
  for (size_t i = 0; i < op.activations.size(); ++i) {
    const Activation& f = op.activations[i];
    settings.activations[i / each][i % each] = {static_cast<int64_t>(f.kind), f.alpha, f.beta};
  }
  return settings;
}

bool has_reset_phase(const Recurrence& op) { return op.cell == CellKind::gru && !op.linear_before_reset; }

// The template arguments that every kernel starts with.
std::string cell_arguments(const Recurrence& op) {
  const std::string_view kind = op.cell == CellKind::lstm  ? "lstm"
                                : op.cell == CellKind::rnn ? "rnn"
                                : has_reset_phase(op)      ? "gru"
                                                           : "linear_gru";
  return fmt::format("CellKind::{}, {}", kind, op.has_default_activations() && std::isinf(op.clip));
}

struct RecurrenceOperands {
  device::RecurrenceSettings settings;
  DType real;
  Shape state_shape;
  Array initial_hidden;
  Array initial_cell;
  Argument arrays;  // RecurrenceArrays.

  RecurrenceOperands(const Recurrence& op, Launcher& gpu)
      : settings(settings_of(op, gpu.inputs())),
        real(real_type(gpu.stored_input(Recurrence::kX).type)),
        state_shape{settings.directions, settings.batch, settings.hidden} {
    const auto reals = [&](size_t i, const Shape& shape) {
      return gpu.inputs().has(i) ? gpu.convert(gpu.stored_input(i), real, iota(rank_of(shape)))
                                 : gpu.constant(Tensor(real, shape));
    };
    initial_hidden = reals(Recurrence::kInitialHidden, state_shape);
    initial_cell = reals(Recurrence::kInitialCell, state_shape);
    const Array x = gpu.dense(gpu.stored_input(Recurrence::kX));
    const Array weights = gpu.dense(gpu.stored_input(Recurrence::kR));
    const Array lengths =
        gpu.inputs().has(Recurrence::kLengths)
            ? gpu.input(Recurrence::kLengths)
            : gpu.constant(Tensor::of(DType::i32, {settings.batch}, Ints(settings.batch, settings.steps)));
    // With the directions side by side, the next layer takes y as it lies.
    const Array y = gpu.outputs().has(0) ? gpu.stored_output(0, {0, 2, 1, 3})
                                         : gpu.scratch(x.type, Shape{settings.steps, element_count(state_shape)});
    const DType declared = gpu.inputs()[0].type();
    const auto final_state = [&](size_t i) {
      return gpu.outputs().has(i) ? gpu.output(i) : gpu.scratch(declared, state_shape);
    };
    arrays.type = fmt::format("RecurrenceArrays<{}, {}, {}, {}>", device_name(x.type), device_name(weights.type),
                              device_name(y.type), device_name(declared));
    for (const Array& array :
         {x, weights, reals(Recurrence::kBias, {settings.directions, 2 * op.gates() * settings.hidden}),
          reals(Recurrence::kPeepholes, {settings.directions, 3 * settings.hidden}), lengths, y, final_state(1),
          final_state(2)})
      arrays.append(array);
    arrays.append(gpu.fault("a sequence length is out of range"));
  }
};

// Calls launch(reset_phase, states) for each phase of each step, with a StepStates.
template <class Launch>
void for_each_phase(const Recurrence& op, Launcher& gpu, const RecurrenceOperands& operands, const Launch& launch) {
  const auto new_state = [&] { return gpu.scratch(operands.real, operands.state_shape); };
  const std::array buffers{new_state(), new_state()};
  const Array reset = new_state();
  const Array next_cell = new_state();
  for (int64_t step = 0; step < operands.settings.steps; ++step) {
    const Array& hidden = step == 0 ? operands.initial_hidden : buffers[(step - 1) % 2];
    const auto states = [&](const Array& recalled, const Array& next_hidden) {
      Argument argument;
      argument.type = fmt::format("StepStates<{}>", device_name(operands.real));
      for (const Array& array :
           {hidden, recalled, step == 0 ? operands.initial_cell : next_cell, next_hidden, next_cell})
        argument.append(array);
      argument.append(step);
      return argument;
    };
    if (has_reset_phase(op)) launch(true, states(hidden, reset));
    launch(false, states(has_reset_phase(op) ? reset : hidden, buffers[step % 2]));
  }
}

Verdict has_steps(const Problem& problem) {
  return problem.inputs().shape(0)[0] > 0 ? yes() : no("there are no steps");
}

struct SerialRecurrence {
  static constexpr DTypeSet kTypes = kFloatTypes;

  static void launch(const Recurrence& op, Launcher& gpu) {
    if (!has_steps(gpu)) {
      for (const size_t i : {0, 1, 2})
        if (gpu.outputs().has(i)) gpu.fill(gpu.output(i), 0);
      return;
    }
    const RecurrenceOperands operands(op, gpu);
    for_each_phase(op, gpu, operands, [&](bool reset_phase, const Argument& states) {
      gpu.for_each(
          element_count(operands.state_shape),
          {"ops/sequence/recurrent.cuh", fmt::format("recurrence_step<{}, {}>", cell_arguments(op), reset_phase)},
          operands.arrays, operands.settings, states);
    });
  }
};

// A launch for each step, spread over the whole GPU: for weights too large for a cluster, and GPUs without clusters.
struct WarpRecurrence {
  static constexpr DTypeSet kTypes = kFloatTypes;

  static Verdict suits(const Recurrence&, const Problem& problem) {
    return has_steps(problem) ? needs_gpu(problem) : has_steps(problem);
  }

  static void launch(const Recurrence& op, Launcher& gpu) {
    const RecurrenceOperands operands(op, gpu);
    const device::RecurrenceSettings& settings = operands.settings;
    const int64_t slice = settings.batch == 1 ? 1 : settings.batch <= 4 ? 4 : 8;
    const int64_t width = std::gcd(settings.hidden, 16 / real_bytes(operands.real));
    const int64_t tasks = settings.directions * ceil_div(settings.batch, slice) * settings.hidden;
    for_each_phase(op, gpu, operands, [&](bool reset_phase, const Argument& states) {
      const std::string name =
          fmt::format("recurrence_warp_step<{}, {}, {}, {}>", cell_arguments(op), reset_phase, slice, width);
      gpu.run({.blocks = {ceil_div(tasks, 4), 1, 1}, .threads = 128}, {"ops/sequence/recurrent_fast.cuh", name}, tasks,
              operands.arrays, settings, states);
    });
  }
};

struct ClusterRecurrence {
  static constexpr DTypeSet kTypes = kFloatTypes - DTypeSet{DType::f64};
  static constexpr int kPriority = 1;
  static constexpr int kBlocks = 8;
  static constexpr int64_t kMostSequences = 8;

  static Verdict suits(const Recurrence& op, const Problem& problem) {
    const device::RecurrenceSettings settings = settings_of(op, problem.inputs());
    if (problem.target().largest_cluster < kBlocks) return no("it needs clusters of {} blocks", kBlocks);
    if (settings.hidden > (op.cell == CellKind::rnn ? 512 : 256))
      return no("the weights do not fit in a cluster's registers");
    if (settings.batch > kMostSequences * 65535) return no("the batch is larger than a grid");
    return has_steps(problem);
  }

  static void launch(const Recurrence& op, Launcher& gpu) {
    const RecurrenceOperands operands(op, gpu);
    const device::RecurrenceSettings& settings = operands.settings;
    const int64_t clusters_at_once = std::max<int64_t>(gpu.target().clusters_at_once / op.directions(), 1);
    const int64_t slice = std::min(ceil_div(settings.batch, clusters_at_once), kMostSequences);
    const auto size = static_cast<int>(round_up(settings.hidden, 32));
    const Grid grid{.blocks = {kBlocks, ceil_div(settings.batch, slice), op.directions()},
                    .threads = size,
                    .cluster = {kBlocks, 1, 1}};
    gpu.run(
        grid,
        {"ops/sequence/recurrent_cluster.cuh", fmt::format("recurrence_in_cluster<{}, {}>", cell_arguments(op), size)},
        operands.arrays, settings, operands.initial_hidden, operands.initial_cell, static_cast<int>(slice));
    gpu.count_multiply_adds(gpu.inputs()[0].size(), settings.hidden);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Recurrence, SerialRecurrence);
ORTX_CUDA_KERNEL(Recurrence, WarpRecurrence);
ORTX_CUDA_KERNEL(Recurrence, ClusterRecurrence);

}  // namespace ortx::cuda
