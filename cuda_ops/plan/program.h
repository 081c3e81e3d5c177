#pragma once

#include <list>

#include "cuda_ops/plan/resources.h"
#include "engine/plan/memory_plan.h"

namespace ortx::cuda {

// A recording with its constants on the device and its memory planned.
class RecordedProgram final : public Program {
 public:
  // `inputs` are those of the first run. The ones on the host count towards the memory that it needs.
  RecordedProgram(Recording recording, std::shared_ptr<StreamResources> stream, const Tensors& inputs);

  Tensors run(const Tensors& inputs) override;
  const std::vector<LaunchInfo>& launches() const override { return infos_; }
  std::vector<LaunchInfo> profile(const Tensors& inputs) override;
  ArenaUse arena_use() const override { return arena_; }
  const Graph& graph() const override { return *recording_.graph; }
  Tensors run_in_steps(const Tensors& inputs, const std::function<void(const Step&)>& observe) override;

  const Recording& recording() const { return recording_; }

 private:
  // The launches for one set of addresses. They become a CUDA graph when the same addresses come a second time.
  struct Binding {
    std::vector<std::byte*> key;  // The inputs, the outputs and the arena.
    std::vector<BoundLaunch> launches;
    std::unique_ptr<Replay> replay;
  };

  void plan_arena();
  Tensors aligned(Tensors inputs) const;
  Tensors allocate_outputs() const;
  MemoryNeeds needs_beside_weights(const Tensors& inputs) const;
  std::vector<std::byte*> addresses_for(const Tensors& inputs, const Tensors& outputs) const;
  std::vector<BoundLaunch> bind(std::span<std::byte* const> addresses) const;

  std::shared_ptr<StreamResources> stream_;
  Recording recording_;
  std::vector<Allocation> blocks_;  // For each buffer that has memory of its own.
  Ints arena_offsets_;
  ArenaUse arena_;
  std::vector<KernelHandle> kernels_;
  std::vector<LaunchInfo> infos_;
  std::list<Binding> bindings_;  // The most recent first.
};

}  // namespace ortx::cuda
