#pragma once

#include "cuda_ops/plan/resources.h"
#include "cuda_ops/plan/sized_segment.h"

namespace ortx::cuda {

// A compiled segment, and the weights that it holds on one device.
class DeviceSegment final : public Segment {
 public:
  // Runs the passes.
  static std::shared_ptr<DeviceSegment> compile(Graph graph, const PlanOptions& options,
                                                const std::shared_ptr<DeviceResources>& device, const Chooser& chooser);
  DeviceSegment(Graph rewritten, const PlanOptions& options, std::shared_ptr<DeviceResources> device,
                const Chooser& chooser);

  void anticipate() override;
  double wear() const override;
  SizedSegment size(StreamResources& stream);
  bool is_stepwise() const { return compiled_.is_stepwise(); }

  // These need no trace.
  // Sets the address of each resident buffer that is on the device. False if any is not.
  bool find_weights(const SizedSegment& sized, std::span<std::byte*> addresses);
  // Loads the kernels too. First, it throws MachineError unless there is room for the weights and for the other
  // `needs`.
  void load_weights(const SizedSegment& sized, StreamResources& stream, MemoryNeeds needs);

 private:
  std::shared_ptr<DeviceResources> device_;
  std::mutex mutex_;
  CompiledSegment compiled_;
  std::vector<Allocation> weights_;  // By BufferId.
  size_t anticipated_kernels_ = 0;
};

// Those of its launches, each as often as it is launched.
std::vector<const KernelSource*> kernels_of(const SizedSegment& sized);

}  // namespace ortx::cuda
