// Concat in place: a kernel writes its result straight into the slice of the Concat's output where it belongs.
#pragma once

#include "cuda_ops/plan/storage.h"

namespace ortx::cuda {

struct ConcatSlot {
  ValueId whole = kNoValue;  // The output of a Concat, which may have a slot in turn. None if the value lies alone.
  int64_t axis = 0;
  int64_t start = 0;
};

// For each value. One has a slot only if its kernel can store with any strides, and all its readers can load so.
std::vector<ConcatSlot> find_concat_slots(const Graph& graph, const StoragePlan& storage);

}  // namespace ortx::cuda
