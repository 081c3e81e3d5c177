#include "plugin/machine.h"

namespace ortx::plugin {

int count_gpus() { return cuda::gpu_count(); }
Verdict can_use_gpu(int index) { return cuda::is_usable_gpu(index); }
std::shared_ptr<cuda::Backend> open_gpu(int index) { return cuda::open_driver_backend(index); }

}  // namespace ortx::plugin
