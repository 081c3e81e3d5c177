#pragma once

#include <atomic>

#include "cuda_ops/cuda_device.h"
#include "cuda_ops/runtime/backend.h"

namespace ortx::cuda {

// The A100, the A10, the L40S, the H100, the B200 and the RTX 5090.
inline constexpr std::array<Target, 6> kKnownTargets{{
    {.arch = 80, .multiprocessors = 108, .shared_bytes = 163 << 10},
    {.arch = 86, .multiprocessors = 72, .shared_bytes = 99 << 10},
    {.arch = 89, .multiprocessors = 142, .shared_bytes = 99 << 10},
    {.arch = 90, .multiprocessors = 132, .shared_bytes = 227 << 10, .largest_cluster = 8, .clusters_at_once = 15},
    {.arch = 100, .multiprocessors = 148, .shared_bytes = 227 << 10, .largest_cluster = 8, .clusters_at_once = 16},
    {.arch = 120, .multiprocessors = 170, .shared_bytes = 99 << 10, .largest_cluster = 8, .clusters_at_once = 18},
}};

class IdleQueue : public Queue {
 public:
  void copy(std::byte* to, Place to_place, const std::byte* from, Place from_place, int64_t bytes) override;
  void launch(std::span<const BoundLaunch> /*launches*/) override {}
  std::unique_ptr<Replay> capture(std::span<const BoundLaunch> launches) override;
  void synchronize() override {}
  uint64_t* fault_flag() override { return &fault_; }

 private:
  uint64_t fault_ = 0;
};

// Plans as for a GPU, but compiles and runs nothing. What is read back from it is zeros.
class PlanningBackend : public Backend {
 public:
  explicit PlanningBackend(const Target& target) : target_(target) {}

  const Target& target() const override { return target_; }
  std::string id() const override { return fmt::format("sm_{}", target_.arch); }
  std::string name() const override { return fmt::format("plans for sm_{} that never run", target_.arch); }
  std::byte* allocate(int64_t bytes) override;
  void release(std::byte* /*address*/) noexcept override {}
  KernelHandle load(const KernelSource& /*source*/) override { return nullptr; }
  KernelHandle load_code(const KernelSource& /*source*/, const std::string& /*cubin*/) override { return nullptr; }
  void encode(const TensorMap& /*map*/, std::byte* /*address*/, std::byte* /*descriptor*/) override {}
  std::unique_ptr<Queue> open_queue() override;

 private:
  Target target_;
  std::atomic<int64_t> next_address_ = int64_t{1} << 50;  // Never mapped.
};

// ortx's own kernels over a PlanningBackend.
std::shared_ptr<Device> make_planning_device(const Target& target);

}  // namespace ortx::cuda
