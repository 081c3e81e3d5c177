#include "plugin/machine.h"

namespace ortx::plugin {

int count_gpus() { return cuda::gpu_count(); }
std::shared_ptr<cuda::Backend> open_gpu(int index) { return cuda::open_driver_backend(index); }

}  // namespace ortx::plugin
