#include "plugin/gpu.h"

#include <bit>

#include "cuda_ops/runtime/callers_context.h"
#include "plugin/machine.h"

namespace ortx::plugin {
namespace {

// Beyond this, one more copy on the host costs as much as the wait that it saves.
constexpr int64_t kLargestWaitingInput = 64 << 10;
// Up to this, sizes are powers of two, so that the many tensors of a growing KV cache seldom need the driver.
constexpr size_t kLargestRoundedBlock = 4 << 20;

void copy_and_wait(cuda::Queue& queue, const Tensor& from, const Tensor& to) {
  queue.copy(to.bytes(), to.place(), from.bytes(), from.place(), from.byte_size());
  queue.synchronize();
}

}  // namespace

// ONNX Runtime's own search for hardware misses GPUs in many containers, and does not number them as CUDA does.
Gpu::Gpu(int index) : index_(index) {
  OrtHardwareDevice* hardware = nullptr;
  check(ep_api().CreateHardwareDevice(OrtHardwareDeviceType_GPU, kNvidia, index, "NVIDIA", nullptr, &hardware));
  hardware_ = {hardware, ep_api().ReleaseHardwareDevice};
  OrtMemoryInfo* memory = nullptr;
  check(api().CreateMemoryInfo_V2("Ortx", OrtMemoryInfoDeviceType_GPU, kNvidia, index, OrtDeviceMemoryType_DEFAULT, 0,
                                  OrtDeviceAllocator, &memory));
  memory_info_ = {memory, api().ReleaseMemoryInfo};
}

void Gpu::open() {
  if (!backend_) backend_ = open_gpu(index_);
  if (!pool_) pool_ = std::make_shared<cuda::Pool>(std::make_shared<cuda::Memory>(backend_, 0), true);
}

std::shared_ptr<cuda::Backend> Gpu::backend() {
  const std::scoped_lock lock(mutex_);
  open();
  return backend_;
}

std::shared_ptr<void> Gpu::keep_memory() {
  const std::scoped_lock lock(mutex_);
  open();
  ++sessions_;
  return {nullptr, [this](void*) {
            const std::scoped_lock last(mutex_);
            if (--sessions_ > 0) return;
            streamed_blocks_.clear();  // The driver waits for a block's work before it frees it.
            pool_->release_idle();
          }};
}

void* Gpu::allocate(size_t bytes, Access access) {
  const std::scoped_lock lock(mutex_);
  open();
  reclaim_streamed_blocks();
  cuda::Allocation block =
      pool_->allocate(static_cast<int64_t>(bytes <= kLargestRoundedBlock ? std::bit_ceil(bytes) : bytes));
  void* address = block.get();
  loans_.try_emplace(address, std::move(block), access);
  return address;
}

void Gpu::release(void* address) {
  const std::scoped_lock lock(mutex_);
  const auto loan = loans_.find(address);
  if (loan == loans_.end()) return;
  if (loan->second.access == Access::on_stream && sessions_ > 0)
    streamed_blocks_.push_back(std::move(loan->second.block));
  loans_.erase(loan);
  waiting_.erase(address);
  if (sessions_ == 0) pool_->release_idle();
}

// A block's stream may be gone by now, so this waits for the whole GPU, as cudaFree does.
void Gpu::reclaim_streamed_blocks() {
  if (streamed_blocks_.empty()) return;
  backend_->make_current();
  cuda::wait_for_context();
  streamed_blocks_.clear();
}

bool Gpu::leave_waiting(const Tensor& from, const Tensor& to) {
  if (!from.on_host() || from.byte_size() > kLargestWaitingInput) return false;
  const std::scoped_lock lock(mutex_);
  const auto loan = loans_.find(to.bytes());
  if (loan == loans_.end() || loan->second.access != Access::only_ortx) return false;
  loan->second.access = Access::anyone;
  waiting_[to.bytes()] = {copy_on_host(from), to};
  return true;
}

Gpu::WaitingInputs::iterator Gpu::upload(WaitingInputs::iterator input) {
  if (idle_queues_.empty()) idle_queues_.push_back(backend_->open_queue());
  copy_and_wait(*idle_queues_.back(), input->second.on_host, input->second.on_gpu);
  return waiting_.erase(input);
}

void Gpu::upload_untaken_inputs() {
  const std::scoped_lock lock(mutex_);
  for (auto input = waiting_.begin(); input != waiting_.end();)
    input = input->second.taken ? std::next(input) : upload(input);
}

void Gpu::take_waiting_inputs(Values& inputs) {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) return;
  for (Value& input : inputs) {
    const auto waiting = waiting_.find(input.tensor().bytes());
    if (waiting == waiting_.end()) continue;
    // One that stays bound is better off on the GPU.
    if (std::exchange(waiting->second.taken, true))
      upload(waiting);
    else
      input = waiting->second.on_host;
  }
}

void Gpu::copy(const Tensor& from, const Tensor& to, bool may_wait) {
  if (from.byte_size() != to.byte_size()) throw ModelError("cannot copy {} to {}", describe(from), describe(to));
  if (from.size() == 0 || (may_wait && leave_waiting(from, to))) return;

  std::unique_ptr<cuda::Queue> queue;
  {
    const std::scoped_lock lock(mutex_);
    open();
    for (const Tensor* tensor : {&from, &to})
      if (const auto waiting = waiting_.find(tensor->bytes()); waiting != waiting_.end()) upload(waiting);
    if (idle_queues_.empty()) idle_queues_.push_back(backend_->open_queue());
    queue = std::move(idle_queues_.back());
    idle_queues_.pop_back();
  }
  copy_and_wait(*queue, from, to);
  const std::scoped_lock lock(mutex_);
  idle_queues_.push_back(std::move(queue));
}

void Gpu::wait_for(void* stream) {
  if (!stream) return;
  backend()->make_current();
  cuda::wait_for_stream(stream);
}

void Gpu::wait_until_idle() {
  backend()->make_current();
  cuda::wait_for_context();
}

Gpu* Gpus::find(int64_t index) const {
  const auto found = std::ranges::find(*this, index, &Gpu::index);
  return found == end() ? nullptr : found->get();
}

}  // namespace ortx::plugin
