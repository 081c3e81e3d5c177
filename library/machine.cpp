#include "library/machine.h"

#include <map>
#include <mutex>

namespace ortx::library {

// Models share a backend, since the kernels that it loads are never unloaded.
std::pair<int, std::shared_ptr<cuda::Backend>> open_gpu(std::optional<int> index) {
  static std::mutex mutex;
  static std::map<int, std::shared_ptr<cuda::Backend>> opened;
  const int chosen = index ? *index : cuda::first_usable_gpu();
  const std::scoped_lock lock(mutex);
  if (!opened.contains(chosen)) opened.emplace(chosen, cuda::open_driver_backend(chosen));
  return {chosen, opened.at(chosen)};
}

}  // namespace ortx::library
