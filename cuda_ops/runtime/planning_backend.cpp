#include "cuda_ops/runtime/planning_backend.h"

#include <bit>
#include <cstring>

namespace ortx::cuda {

void IdleQueue::copy(std::byte* to, Place to_place, const std::byte* /*from*/, Place /*from_place*/, int64_t bytes) {
  if (to_place == Place::host) std::memset(to, 0, bytes);
}

std::unique_ptr<Replay> IdleQueue::capture(std::span<const BoundLaunch> /*launches*/) {
  struct IdleReplay final : Replay {
    void enqueue() override {}
  };
  return std::make_unique<IdleReplay>();
}

std::byte* PlanningBackend::allocate(int64_t bytes) {
  return std::bit_cast<std::byte*>(next_address_.fetch_add(round_up(bytes, kBufferAlignment)));
}

std::unique_ptr<Queue> PlanningBackend::open_queue() { return std::make_unique<IdleQueue>(); }

std::shared_ptr<Device> make_planning_device(const Target& target) {
  return make_device(std::make_shared<PlanningBackend>(target), {.allows_cudnn = false, .allows_cublas = false});
}

}  // namespace ortx::cuda
