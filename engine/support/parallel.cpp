#include "engine/support/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace ortx {

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  thread_local bool nested = false;
  grain = std::max<int64_t>(grain, 1);
  if (nested || count <= grain) {
    for (int64_t begin = 0; begin < count; begin += grain) body(begin, std::min(count, begin + grain));
    return;
  }
  std::atomic<int64_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;
  const auto work = [&] {
    nested = true;
    try {
      for (int64_t begin = next.fetch_add(grain); begin < count && !failed.test(); begin = next.fetch_add(grain))
        body(begin, std::min(count, begin + grain));
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
    nested = false;
  };
  {
    std::vector<std::jthread> workers(std::min<int64_t>(core_count(), (count + grain - 1) / grain) - 1);
    for (std::jthread& worker : workers) worker = std::jthread(work);
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ortx
