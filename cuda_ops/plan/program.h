#pragma once

#include <list>

#include "cuda_ops/plan/device_segment.h"

namespace ortx::cuda {

// A sized segment on one stream: it gives the buffers addresses, and launches.
class SizedProgram final : public Program {
 public:
  // Under the plan's trace.
  SizedProgram(std::shared_ptr<DeviceSegment> segment, std::shared_ptr<StreamResources> stream);

  Lack lack() const override;
  void prepare(const Tensors& inputs) override;
  Tensors run(const Tensors& inputs) override { return run_into(inputs, nullptr); }
  Tensors run_into(const Tensors& inputs, const ProvideOutput& provide) override;

  std::vector<LaunchInfo> launches() const override { return describe(sized_.launches); }
  int64_t launch_count() const override { return std::ssize(sized_.launches); }
  std::vector<LaunchInfo> library_launches() const override;
  std::vector<LaunchInfo> per_shape_launches() const override { return describe(sized_.per_shape_launches); }
  std::vector<LaunchInfo> profile(const Tensors& inputs) override;
  ArenaUse arena_use() const override { return sized_.arena; }
  const Graph& graph() const override { return graph_; }
  Tensors run_in_steps(const Tensors& inputs, const std::function<void(const Step&)>& observe) override;
  const SizedSegment& sized() const { return sized_; }

 private:
  using Launches = std::vector<const RecordedLaunch*>;

  // The launches for one set of addresses. They become a CUDA graph once that is likely to pay.
  struct Binding {
    std::vector<std::byte*> key;  // The inputs, the outputs, the arena and the per-shape block.
    std::vector<BoundLaunch> launches;
    std::unique_ptr<Replay> replay;
    int uses = 0;
  };

  std::vector<LaunchInfo> describe(const Launches& launches) const;
  MemoryNeeds needs_beside_weights(const Tensors& inputs) const;
  Tensors aligned(Tensors inputs) const;
  bool can_write_to(const Tensor& memory, size_t output, const Tensors& inputs, const Ints& input_bytes) const;
  Tensors allocate_outputs(const Tensors& inputs, const ProvideOutput& provide = nullptr);
  void set_addresses(const Tensors& inputs, const Tensors& outputs);
  std::vector<BoundLaunch> bind(const Launches& launches) const;
  std::vector<BoundLaunch> bind_run() const;
  void write_per_shape_buffers();

  std::shared_ptr<DeviceSegment> segment_;
  std::shared_ptr<StreamResources> stream_;
  SizedSegment sized_;
  Graph graph_;  // Only for a check in steps.
  int64_t id_;

  std::shared_ptr<PerShapeBlock> per_shape_;
  std::vector<std::byte*> addresses_;  // For each place.
  bool has_weights_;
  std::vector<Allocation> separate_blocks_;
  std::list<Binding> bindings_;  // The most recent first.
};

}  // namespace ortx::cuda
