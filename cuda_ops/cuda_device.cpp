#include "cuda_ops/cuda_device.h"

#include "cuda_ops/kernel.h"
#include "cuda_ops/plan/lower.h"
#include "cuda_ops/plan/program.h"
#include "cuda_ops/plan/tuning.h"
#include "cuda_ops/runtime/compiler.h"
#include "cuda_ops/runtime/disk_cache.h"
#include "cuda_ops/runtime/driver.h"
#include "registry/rewrites/rewrites.h"

namespace ortx::cuda {
namespace {

class CudaStream final : public Stream {
 public:
  explicit CudaStream(std::shared_ptr<DeviceResources> device)
      : stream_(std::make_shared<StreamResources>(std::move(device))) {}

  Tensor allocate(DType type, const Shape& shape) override {
    return {type, shape, stream_->pool->allocate(Tensor::placeholder(type, shape).byte_size()), Place::device};
  }
  void copy(const Tensor& from, Tensor& to) override {
    if (from.size() > 0) stream_->queue->copy(to.bytes(), to.place(), from.bytes(), from.place(), from.byte_size());
    if (to.on_host()) stream_->synchronize();
  }
  void synchronize() override { stream_->synchronize(); }

  std::unique_ptr<Program> compile(Graph segment, const PlanOptions& options) override {
    rewrite(segment);
    const DeviceResources& device = *stream_->device;
    const Lowerer record = [&](const Chooser& chooser) {
      return lower(segment, device.backend->target(), options, device.options.preferred_kernel, chooser);
    };
    if (options.tune) return tune(record, segment.operands(segment.inputs).all(), stream_);
    return std::make_unique<RecordedProgram>(record(remembered_choices(device)), stream_);
  }

 private:
  std::shared_ptr<StreamResources> stream_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(std::shared_ptr<Backend> backend, const DeviceOptions& options)
      : device_(std::make_shared<DeviceResources>(std::move(backend), options)) {}

  std::string id() const override { return device_->backend->id(); }
  std::string name() const override { return device_->backend->name(); }
  std::unique_ptr<Stream> open_stream() override { return std::make_unique<CudaStream>(device_); }
  int64_t bytes_in_use() const override { return device_->memory->bytes_in_use(); }

  // A node that ortx made has no name or version to look up, so its kernels are asked directly.
  Verdict covers(const Graph& graph, const Node& node) const override {
    if (!node.derived) return kernel_table().covers(graph, node);
    const DType type = leading_type(graph, node);
    const Traits& traits = node.op->traits();
    if (type != DType::string && (traits.is_view || traits.is_composed)) return yes();
    for (const Kernel& kernel : kernels_for(node.op->kind()))
      if (kernel.is_general() && kernel.takes(*node.op, type, graph.types(node.inputs))) return yes();
    return no("it needs {} in {}, which has no CUDA kernel", node.op->name(), type);
  }

 private:
  std::shared_ptr<DeviceResources> device_;
};

Diagnosis examine(std::string component, const std::function<std::string()>& probe) {
  try {
    return {component, true, probe()};
  } catch (const MachineError& error) {
    return {std::move(component), false, error.what()};
  }
}

std::string describe_gpus() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting GPUs");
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

std::shared_ptr<Device> make_device(std::shared_ptr<Backend> backend, const DeviceOptions& options) {
  return std::make_shared<CudaDevice>(std::move(backend), options);
}

std::shared_ptr<Device> open_device(const DeviceOptions& options) {
  return make_device(open_driver_backend(options.index), options);
}

std::vector<Diagnosis> diagnose() {
  return {examine("driver",
                  [] { return fmt::format("CUDA {}.{}", driver_version() / 1000, driver_version() % 1000 / 10); }),
          examine("GPU", describe_gpus), examine("NVRTC", compiler_version), examine("cache", describe_cache)};
}

}  // namespace ortx::cuda
