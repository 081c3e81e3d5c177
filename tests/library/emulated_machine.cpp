// Linked into emulated/libortx.so, the library with portable kernels as host code in place of a GPU.
#include "library/machine.h"
#include "tests/devices/backends.h"

namespace ortx::library {

std::pair<int, std::shared_ptr<cuda::Backend>> open_gpu(std::optional<int> index) {
  return {index.value_or(0), test::emulated_backend()};
}

}  // namespace ortx::library
