#pragma once

#include "engine/values/shape.h"

namespace ortx {

// A block that is needed from one launch to another, both included.
struct Lifetime {
  int64_t bytes = 0;
  size_t first_launch = 0;
  size_t last_launch = 0;
};

struct MemoryPlan {
  Ints offsets;
  int64_t bytes = 0;
};

// Places the blocks in one arena so that those alive together never overlap.
MemoryPlan plan_memory(std::span<const Lifetime> blocks, int64_t alignment);

// The most bytes that are alive during one launch.
int64_t peak_live_bytes(std::span<const Lifetime> blocks);

}  // namespace ortx
