#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/ops/sequence/recurrent.cuh"

namespace ortx::device {

// One step, with a warp for each task.
template <CellKind kKind, bool kUsual, bool kResetPhase, int kBatch, int kWidth, class Arrays, class Real>
void recurrence_warp_step(i64 tasks, Arrays arrays, RecurrenceSettings settings, StepStates<Real> states) {
  const i64 task = (static_cast<i64>(blockIdx.x) * blockDim.x + threadIdx.x) / kWarpSize;
  if (task >= tasks) return;
  take_step<kKind, kUsual, kResetPhase, kWarpSize, kBatch, kWidth>(
      task, threadIdx.x % kWarpSize, arrays, settings, states, [](Real value) { return group_sum<kWarpSize>(value); });
}

}  // namespace ortx::device
