#include "cuda_ops/plan/device_segment.h"

#include "cuda_ops/plan/constants.h"
#include "registry/rewrites/rewrites.h"

namespace ortx::cuda {
namespace {

// Only a kernel that pins a size, such as Resize with its tables, comes near this.
constexpr double kMostFormsOfANode = 256;

}  // namespace

std::shared_ptr<DeviceSegment> DeviceSegment::compile(Graph graph, const PlanOptions& options,
                                                      const std::shared_ptr<DeviceResources>& device,
                                                      const Chooser& chooser) {
  const auto claims = [&](const Node& node) {
    return claim_of(graph, node, device->target, device->options, options, chooser);
  };
  // Only wgmma's products take a norm in. The emulated device folds too, so that tests without a GPU see the result.
  const bool folds_norms =
      (device->target.arch == 90 || device->target.arch == 0) && !device->options.prefers_libraries;
  run_passes(graph, claims, options, folds_norms);
  return std::make_shared<DeviceSegment>(std::move(graph), options, device, chooser);
}

DeviceSegment::DeviceSegment(Graph rewritten, const PlanOptions& options, std::shared_ptr<DeviceResources> device,
                             const Chooser& chooser)
    : Segment(std::move(rewritten)),
      device_(std::move(device)),
      compiled_(graph(), options, device_->target, device_->options, chooser) {}

void DeviceSegment::anticipate() {
  const std::scoped_lock lock(mutex_);
  compiled_.choose_forms({});
  device_->wish_for(
      std::span(compiled_.kernels()).subspan(std::exchange(anticipated_kernels_, compiled_.kernels().size())));
}

double DeviceSegment::wear() const { return static_cast<double>(compiled_.most_forms_of_a_node()) / kMostFormsOfANode; }

SizedSegment DeviceSegment::size(StreamResources& stream) {
  const std::scoped_lock lock(mutex_);
  return size_segment(compiled_, graph(), {stream.id, &stream.libraries});
}

bool DeviceSegment::find_weights(const SizedSegment& sized, std::span<std::byte*> addresses) {
  const std::scoped_lock lock(mutex_);
  weights_.resize(compiled_.table().buffers.size());
  bool found = true;
  for (size_t i = 0; i < sized.places.size(); ++i) {
    const SizedSegment::Place& place = sized.places[i];
    if (place.home != SizedSegment::Home::resident) continue;
    Allocation& block = weights_[place.id];
    if (!block) block = device_->find_constant(place.buffer->key);
    addresses[i] = block.get();
    found &= block != nullptr;
  }
  return found;
}

void DeviceSegment::load_weights(const SizedSegment& sized, StreamResources& stream, MemoryNeeds needs) {
  std::vector<BufferId> wanted;
  for (const SizedSegment::Place& place : sized.places)
    if (place.home == SizedSegment::Home::resident) wanted.push_back(place.id);

  // Loading takes long, and other streams may be sizing meanwhile.
  std::unique_lock lock(mutex_);
  const BufferTable table = compiled_.table();
  lock.unlock();
  const std::vector<Allocation> blocks = prepare_constants(table, wanted, kernels_of(sized), stream, needs);

  lock.lock();
  weights_.resize(compiled_.table().buffers.size());
  for (const BufferId id : wanted) weights_[id] = blocks[id];
}

std::vector<const KernelSource*> kernels_of(const SizedSegment& sized) {
  std::vector<const KernelSource*> sources;
  for (const auto* launches : {&sized.per_shape_launches, &sized.launches})
    for (const RecordedLaunch* launch : *launches)
      if (launch->source) sources.push_back(launch->source.get());
  return sources;
}

}  // namespace ortx::cuda
