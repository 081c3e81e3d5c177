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

std::string describe_gpu(int index) {
  const std::shared_ptr<Backend> gpu = open_driver_backend(index);
  const Target& target = gpu->target();
  const std::string clusters = target.largest_cluster > 1
                                   ? fmt::format(", {} clusters of {}", target.clusters_at_once, target.largest_cluster)
                                   : "";
  const std::string compiled_for = compiler_target(target.arch);
  const std::string through_ptx = compiled_for.starts_with("sm_") ? "" : ", through PTX for " + compiled_for;
  return fmt::format("{} {} (sm_{}, {} multiprocessors{}{})", gpu->id(), gpu->name(), target.arch,
                     target.multiprocessors, clusters, through_ptx);
}

// One that will do is enough.
std::string describe_gpus() {
  const int count = gpu_count();
  if (count <= 1) return describe_gpu(0);
  Strings found;
  bool any = false;
  for (int i = 0; i < count; ++i) {
    const Diagnosis gpu = examine("", [&] { return describe_gpu(i); });
    found.push_back(gpu.ok ? gpu.detail : fmt::format("cuda:{} cannot be used ({})", i, gpu.detail));
    any |= gpu.ok;
  }
  if (!any) throw MachineError("{}", fmt::join(found, "; "));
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
