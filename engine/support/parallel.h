#pragma once

#include <cstdint>
#include <functional>

namespace ortx {

// Calls body(begin, end) on pieces of [0, count), each `grain` long but the last, on all cores. A single piece, or a
// call from inside another one, runs on the calling thread. The first exception is rethrown.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);

// The cores that this process may use.
int core_count();

}  // namespace ortx
