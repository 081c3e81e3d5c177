// Linked into libortx_ep_emulated.so, the plugin with portable kernels as host code in place of two GPUs.
#include "plugin/machine.h"
#include "tests/devices/backends.h"

namespace ortx::plugin {

int count_gpus() { return 2; }
Verdict can_use_gpu(int /*index*/) { return yes(); }
std::shared_ptr<cuda::Backend> open_gpu(int /*index*/) { return test::emulated_backend(); }

}  // namespace ortx::plugin
