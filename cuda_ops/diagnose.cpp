#include "cuda_ops/cuda_device.h"
#include "cuda_ops/libraries/libraries.h"
#include "cuda_ops/runtime/compiler.h"
#include "cuda_ops/runtime/disk_cache.h"
#include "cuda_ops/runtime/driver.h"

namespace ortx::cuda {
namespace {

Diagnosis examine(std::string component, const std::function<std::string()>& probe) {
  try {
    return {component, true, probe()};
  } catch (const MachineError& error) {
    return {std::move(component), false, error.what()};
  }
}

std::string describe_gpus() {
  const int count = gpu_count();
  Strings found;
  for (int i = 0; i < std::max(count, 1); ++i) {
    const std::shared_ptr<Backend> gpu = open_driver_backend(i);
    found.push_back(fmt::format("{} {} (sm_{}, {} multiprocessors)", gpu->id(), gpu->name(), gpu->target().arch,
                                gpu->target().multiprocessors));
  }
  return fmt::to_string(fmt::join(found, "; "));
}

std::string describe_cache() {
  if (!DiskCache().write(Digest{}, "probe"))
    throw MachineError("\"{}\" is not writable, so kernels are compiled on every run; set ORTX_CACHE_DIR",
                       DiskCache::default_folder().string());
  return DiskCache::default_folder().string();
}

}  // namespace

std::vector<Diagnosis> diagnose_libraries(const Device* device, const DeviceOptions& options) {
  const std::shared_ptr<Backend> backend = backend_of(device);
  const std::unique_ptr<Queue> queue = backend ? backend->open_queue() : nullptr;
  const auto libraries = queue ? std::make_unique<Libraries>(backend, queue->native_stream()) : nullptr;
  const auto probe = [&](std::string_view name, bool allowed) {
    Diagnosis finding = allowed
                            ? examine(std::string(name), [&] { return adapter_for(name).describe(libraries.get()); })
                            : Diagnosis{std::string(name), false, "not opened, as asked"};
    finding.optional = true;
    return finding;
  };
  return {probe(kCudnn, options.allows_cudnn), probe(kCublas, options.allows_cublas)};
}

std::vector<Diagnosis> diagnose() {
  const auto describe_driver = [] {
    return fmt::format("CUDA {}.{}", driver_version() / 1000, driver_version() % 1000 / 10);
  };
  return {examine("driver", describe_driver), examine("GPU", describe_gpus), examine("NVRTC", compiler_version),
          examine("cache", describe_cache)};
}

}  // namespace ortx::cuda
