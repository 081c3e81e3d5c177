#pragma once

#include <list>

#include "cuda_ops/plan/resources.h"
#include "engine/plan/memory_plan.h"

namespace ortx::cuda {

// A recording with its constants on the device and its memory planned.
class RecordedProgram final : public Program {
 public:
  RecordedProgram(Recording recording, std::shared_ptr<StreamResources> stream);

  Tensors run(const Tensors& inputs) override;
  const std::vector<LaunchInfo>& launches() const override { return infos_; }
  std::vector<LaunchInfo> profile(const Tensors& inputs) override;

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
  std::vector<BoundLaunch> bind(const Tensors& inputs, const Tensors& outputs) const;

  std::shared_ptr<StreamResources> stream_;
  Recording recording_;
  std::vector<Allocation> blocks_;  // For each buffer that has memory of its own.
  Ints arena_offsets_;
  int64_t arena_bytes_ = 0;
  std::vector<KernelHandle> kernels_;
  std::vector<LaunchInfo> infos_;
  std::list<Binding> bindings_;  // The most recent first.
};

}  // namespace ortx::cuda
