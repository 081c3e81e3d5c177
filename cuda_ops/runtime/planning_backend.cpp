#include "cuda_ops/runtime/planning_backend.h"

#include <bit>
#include <cstring>

namespace ortx::cuda {
namespace {

class IdleQueue final : public Queue {
  struct IdleReplay final : Replay {
    void enqueue() override {}
  };

 public:
  void copy(std::byte* to, Place to_place, const std::byte*, Place, int64_t bytes) override {
    if (to_place == Place::host) std::memset(to, 0, bytes);
  }
  void launch(std::span<const BoundLaunch>) override {}
  std::unique_ptr<Replay> capture(std::span<const BoundLaunch>) override { return std::make_unique<IdleReplay>(); }
  void synchronize() override {}
  uint64_t* fault_flag() override { return &fault_; }

 private:
  uint64_t fault_ = 0;
};

}  // namespace

std::byte* PlanningBackend::allocate(int64_t bytes) {
  return std::bit_cast<std::byte*>(next_address_.fetch_add(round_up(bytes, kBufferAlignment)));
}

std::unique_ptr<Queue> PlanningBackend::open_queue() { return std::make_unique<IdleQueue>(); }

std::shared_ptr<Device> make_planning_device(const Target& target) {
  return make_device(std::make_shared<PlanningBackend>(target), {.allows_cudnn = false, .allows_cublas = false});
}

}  // namespace ortx::cuda
