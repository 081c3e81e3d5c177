#include "plugin/gpu.h"

#include "plugin/machine.h"

namespace ortx::plugin {

// ONNX Runtime's own search for hardware misses GPUs in many containers, and does not number them as CUDA does.
Gpu::Gpu(int index) : OrtAllocator{ORT_API_VERSION}, index_(index) {
  OrtHardwareDevice* hardware = nullptr;
  check(ep_api().CreateHardwareDevice(OrtHardwareDeviceType_GPU, kNvidia, index, "NVIDIA", nullptr, &hardware));
  hardware_ = {hardware, ep_api().ReleaseHardwareDevice};
  OrtMemoryInfo* memory = nullptr;
  check(api().CreateMemoryInfo_V2("Ortx", OrtMemoryInfoDeviceType_GPU, kNvidia, index, OrtDeviceMemoryType_DEFAULT, 0,
                                  OrtDeviceAllocator, &memory));
  memory_info_ = {memory, api().ReleaseMemoryInfo};
  Alloc = Reserve = [](OrtAllocator* self, size_t bytes) { return static_cast<Gpu*>(self)->allocate(bytes); };
  Free = [](OrtAllocator* self, void* address) { static_cast<Gpu*>(self)->release(address); };
  Info = [](const OrtAllocator* self) { return static_cast<const Gpu*>(self)->memory_info(); };
}

void Gpu::open() {
  if (allocating_) return;
  backend_ = open_gpu(index_);
  device_ = cuda::make_device(backend_);
  allocating_ = device_->open_stream();
}

std::shared_ptr<cuda::Backend> Gpu::backend() {
  const std::scoped_lock lock(mutex_);
  open();
  return backend_;
}

// An allocator has no status to return, so the cause is logged, and whoever is given no memory refuses it.
void* Gpu::allocate(size_t bytes) {
  try {
    const std::scoped_lock lock(mutex_);
    open();
    const Tensor block = allocating_->allocate(DType::u8, {static_cast<int64_t>(bytes)});
    return lent_.emplace(block.bytes(), block).first->first;
  } catch (const std::exception& error) {
    warn(error.what());
    return nullptr;
  }
}

void Gpu::release(void* address) {
  const std::scoped_lock lock(mutex_);
  lent_.erase(address);
}

void Gpu::copy(const Tensor& from, Tensor to) {
  if (from.byte_size() != to.byte_size()) throw ModelError("cannot copy {} to {}", describe(from), describe(to));
  std::unique_ptr<Stream> stream;
  {
    const std::scoped_lock lock(mutex_);
    open();
    if (idle_copiers_.empty()) idle_copiers_.push_back(device_->open_stream());
    stream = std::move(idle_copiers_.back());
    idle_copiers_.pop_back();
  }
  stream->copy(from, to);
  stream->synchronize();
  const std::scoped_lock lock(mutex_);
  idle_copiers_.push_back(std::move(stream));
}

Transfer::Transfer(const Gpus& gpus) : OrtDataTransferImpl{ORT_API_VERSION}, gpus(gpus) {
  Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<Transfer*>(self); };
  CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
    const Gpu* source = static_cast<const Transfer*>(self)->find(from);
    const Gpu* target = static_cast<const Transfer*>(self)->find(to);
    const auto is_host = [](const OrtMemoryDevice* memory) {
      return ep_api().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU;
    };
    return (source || target) && (source || is_host(from)) && (target || is_host(to));
  };
  CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream**,
                   size_t count) noexcept {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) {
        const Tensor target = borrow(to[i]);
        static_cast<Transfer*>(self)
            ->find(ep_api().Value_GetMemoryDevice(target.on_host() ? from[i] : to[i]))
            ->copy(borrow(from[i]), target);
      }
    });
  };
}

Gpu* Transfer::find(const OrtMemoryDevice* memory) const {
  const size_t index = ep_api().MemoryDevice_GetDeviceId(memory);
  const bool ours = ep_api().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
                    ep_api().MemoryDevice_GetVendorId(memory) == kNvidia &&
                    ep_api().MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_DEFAULT && index < gpus.size();
  return ours ? gpus[index].get() : nullptr;
}

}  // namespace ortx::plugin
