#pragma once

#include "engine/plan/device.h"

namespace ortx::cuda {

// How a value's producer should write it.
struct Storage {
  DType type = DType::undefined;
  bool row_major = false;  // It leaves the plan as it is, or merely reshaped.
};

// This is all that --precision fp16 or bf16 does to a graph: it picks the float32 values that are stored in 16 bits.
// Kernels compute in float32 regardless, so no Cast is ever inserted. One entry for each value.
std::vector<Storage> plan_storage(const Graph& graph, Precision precision);

}  // namespace ortx::cuda
