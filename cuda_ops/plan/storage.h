#pragma once

#include "engine/plan/options.h"

namespace ortx::cuda {

// How a value's producer should write it.
struct Storage {
  DType type = DType::undefined;
  bool row_major = false;  // It leaves the plan as it is, or merely reshaped.
};

struct StoragePlan {
  std::vector<Storage> values;
  std::vector<Precision> nodes;  // What each may lower its operands to. Precision::model for all but products.
};

// This is all that --precision does to a graph: it picks the float32 values that are stored in 16 bits, and the
// products that round their operands. Kernels compute in float32 regardless, so no Cast is ever inserted.
StoragePlan plan_storage(const Graph& graph, const PlanOptions& options);

}  // namespace ortx::cuda
