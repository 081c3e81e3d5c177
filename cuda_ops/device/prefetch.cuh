// Host code includes this too.
#pragma once

namespace ortx::device {

// Memory that a launch brings into the L2 cache for a later one.
struct Prefetch {
  const void* address;
  int bytes;
  int share;  // Of one block.
};
static_assert(sizeof(Prefetch) == 16);

}  // namespace ortx::device
