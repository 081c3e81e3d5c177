#include "cuda_ops/cuda_device.h"

#include "cuda_ops/kernel.h"
#include "cuda_ops/plan/program.h"
#include "cuda_ops/plan/tuning.h"
#include "cuda_ops/runtime/compiler.h"

namespace ortx::cuda {
namespace {

class CudaStream final : public Stream {
 public:
  explicit CudaStream(std::shared_ptr<DeviceResources> resources)
      : stream_(std::make_shared<StreamResources>(std::move(resources))) {}

  Tensor allocate(DType type, const Shape& shape) override {
    return {type, shape, stream_->pool->allocate(Tensor::placeholder(type, shape).byte_size()), Place::device};
  }
  void copy(const Tensor& from, Tensor& to) override {
    if (from.size() > 0) stream_->queue->copy(to.bytes(), to.place(), from.bytes(), from.place(), from.byte_size());
    if (to.on_host()) stream_->synchronize();
  }
  void synchronize() override { stream_->synchronize(); }

  std::unique_ptr<Program> size(const std::shared_ptr<Segment>& segment) override {
    return std::make_unique<SizedProgram>(std::static_pointer_cast<DeviceSegment>(segment), stream_);
  }
  const std::shared_ptr<StreamResources>& resources() const { return stream_; }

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
  const std::shared_ptr<DeviceResources>& resources() const { return device_; }

  std::shared_ptr<Segment> compile(Graph segment, const PlanOptions& options, Stream* stream) override {
    if (options.tune && !device_->options.kernel_file.empty())
      throw ModelError("tuning cannot be combined with a kernel file: tune first, and ortx compile stores the result");
    if (options.tune) return tune(segment, options, dynamic_cast<CudaStream&>(*stream).resources());
    return DeviceSegment::compile(std::move(segment), options, device_, remembered_choices(*device_));
  }

  // A node that ortx made has no name or version to look up, so its kernels are asked directly.
  Verdict covers(const Graph& graph, const Node& node) const override {
    if (!node.derived) return kernel_table().covers(graph, node);
    const DType type = leading_type(graph, node);
    const Traits& traits = node.op->traits();
    if (type != DType::string && (traits.is_view || traits.has_decomposition)) return yes();
    for (const Kernel& kernel : kernels_for(node.op->kind()))
      if (kernel.is_general() && kernel.takes(*node.op, type, graph.types(node.inputs))) return yes();
    return no("it needs {} in {}, which has no CUDA kernel", node.op->name(), type);
  }

 private:
  std::shared_ptr<DeviceResources> device_;
};

}  // namespace

std::shared_ptr<Device> make_device(std::shared_ptr<Backend> backend, const DeviceOptions& options) {
  return std::make_shared<CudaDevice>(std::move(backend), options);
}

void require_compiler(const DeviceOptions& options) {
  if (options.kernel_file.empty()) compiler_version();
}

std::shared_ptr<Device> open_device(const DeviceOptions& options) {
  std::shared_ptr<Backend> backend = open_driver_backend(options.index);
  require_compiler(options);
  return make_device(std::move(backend), options);
}

std::shared_ptr<DeviceResources> resources_of(const Device* device) {
  const auto* ours = dynamic_cast<const CudaDevice*>(device);
  return ours ? ours->resources() : nullptr;
}

std::shared_ptr<Backend> backend_of(const Device* device) {
  const std::shared_ptr<DeviceResources> resources = resources_of(device);
  return resources ? resources->backend : nullptr;
}

Queue& queue_of(Stream& stream) { return *dynamic_cast<CudaStream&>(stream).resources()->queue; }

}  // namespace ortx::cuda
